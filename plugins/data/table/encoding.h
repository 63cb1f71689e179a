#pragma once

#include <trainer/batch.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace data {

/// What a training set has shown about one column.
struct ColumnEncoding {
  std::string name;
  bool is_text = false;
  /// For text: its values, sorted. A value's number is its place here.
  std::vector<std::string> categories = {};
  /// For numbers: of those that are not missing.
  double count = 0;
  double mean = 0;
  double variance = 0;

  /// Counts the values of these rows too. NaN stands for a missing one.
  void add_numbers(const std::vector<double>& values, std::span<const int64_t> rows);
  /// `values` are sorted.
  void add_categories(const std::vector<std::string>& values);
};

/// How a table becomes tensors. As JSON, it is saved with the weights.
struct Encoding {
  bool standardizes = true;
  bool has_real_targets = false;
  std::vector<ColumnEncoding> features = {};
  /// Only their names and categories are used.
  std::vector<ColumnEncoding> targets = {};

  /// Throws BadData for a text that `to_json` has not written.
  static Encoding parse(const std::string& json);
  std::string to_json() const;

  /// What is subtracted from a feature's numbers, and what they are then divided by.
  std::pair<double, double> scaling_of(const ColumnEncoding& feature) const;
};

/// Applies an Encoding to a batch's "input". Its raw values are [N, features]: numbers as they are,
/// text as its category's number, and NaN for what is missing.
class Encoder {
 public:
  explicit Encoder(const Encoding& encoding);

  trainer::Batch encode(trainer::Batch raw) const;
  trainer::Batch decode(trainer::Batch encoded) const;
  /// The last step of `encode`, for values that are scaled already: each category becomes a value
  /// of its own, which is 1 or 0.
  at::Tensor spread(const at::Tensor& scaled) const;

 private:
  /// That of raw values in an export. float32 would round a value such as a time too coarsely.
  at::ScalarType raw_type_ = at::kFloat;
  // These have a value for each feature. A category is neither shifted nor divided.
  at::Tensor shift_;
  at::Tensor divisor_;
  at::Tensor filling_;
  // These have one for each value of the result. They are undefined if no feature is text.
  at::Tensor source_;
  /// -1 for a number.
  at::Tensor category_;
};

}  // namespace data
