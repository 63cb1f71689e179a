#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "expression.h"
#include "imported.h"
#include "schema.h"

namespace pytorch {

/// What an export assumed about its inputs. On others, the graph may run and give a wrong result.
class ShapeRules {
 public:
  ShapeRules() = default;
  /// `program` is the file's whole JSON, and `inputs` names the graph's tensor inputs.
  ShapeRules(const Json& program, const std::vector<std::string>& inputs, Warn warn);

  /// Refuses tensors that break a rule, and passes over undefined ones.
  void check(std::span<const at::Tensor> tensors);

  /// The size at which the export fixed the first input's first dimension, if it did.
  std::optional<int64_t> fixed_batch_size() const;

 private:
  /// `scale * symbol + offset`, the only form that torch.export allows an input's size.
  struct Size {
    std::string symbol = {};
    int64_t scale = 0;
    int64_t offset = 0;
  };
  struct Input {
    std::string name;
    at::ScalarType type;
    std::vector<Size> sizes = {};
  };
  struct Range {
    int64_t lowest;
    int64_t highest;
  };
  struct Guard {
    std::string text;
    Expression condition;
    /// For each variable, the input and its dimension.
    std::map<std::string, std::pair<std::size_t, int64_t>> variables = {};
  };

  static Size read_size(const Json& json);
  void read_guard(const std::string& text);
  void check_input(const Input& input, const at::Tensor& tensor,
                   std::map<std::string, int64_t>& symbols) const;
  void check_guard(const Guard& guard, std::span<const at::Tensor> tensors) const;

  std::vector<Input> inputs_;
  std::map<std::string, Range> ranges_;
  std::vector<Guard> guards_;
  Warn warn_;
  /// The types and shapes of the latest tensors that passed.
  std::vector<int64_t> accepted_;
};

}  // namespace pytorch
