#pragma once

#include <ATen/core/Tensor.h>

#include <regex>

#include "../common/fingerprint.h"

namespace data {

/// A fingerprint that keeps "input" apart from the other tensors. A split can then tell that two
/// datasets have the same samples, although only one has a weight, for example.
class InputFingerprint {
 public:
  /// `values` are contiguous.
  void add(std::string_view name, const at::Tensor& values) {
    (name == "input" ? input_ : rest_).add(values.const_data_ptr(), values.nbytes());
    has_input_ = has_input_ || name == "input";
  }

  std::string text() const {
    return has_input_ ? input_.text() + "+" + rest_.text() : rest_.text();
  }

  /// Any fingerprint, without what this class has put into it for tensors other than "input".
  static std::string of_inputs(const std::string& text) {
    return std::regex_replace(text, std::regex(R"(\+\d{1,10})"), "");
  }

 private:
  common::Fingerprint input_;
  common::Fingerprint rest_;
  bool has_input_ = false;
};

}  // namespace data
