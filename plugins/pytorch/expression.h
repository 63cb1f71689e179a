#pragma once

#include <ATen/core/ivalue.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arithmetic.h"

namespace pytorch {

/// A formula over sizes, in either of the two ways in which torch.export writes one:
///
///     (L['x'].size()[1] % 4) != 0
///     Mul(Integer(2), Symbol('s7', positive=True, integer=True))
///
/// The variables of these are called "x.1" and "s7".
class Expression {
 public:
  /// Nothing, if the text uses more of Python than arithmetic.
  static std::optional<Expression> parse(std::string_view text);

  std::vector<std::string> variables() const;
  c10::IValue evaluate(const std::function<int64_t(const std::string&)>& value_of) const;

 private:
  class Parser;
  /// A function, or else a variable, or else a number.
  struct Term {
    const Arithmetic* function = nullptr;
    std::string variable = {};
    c10::IValue number = {};
  };

  /// Each function follows its operands.
  std::vector<Term> terms_;
};

}  // namespace pytorch
