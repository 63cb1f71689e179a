#pragma once

#include <trainer/plugin.h>

namespace standard {

/// What std.Supervised writes for --predict: a line of JSON for each sample, with the model's
/// "output". For a classifier, and for the rows of a table, it also fills predictions.csv.
class Predictor {
 public:
  explicit Predictor(const trainer::Context& context);

  void predict(trainer::Prediction& prediction, const trainer::ModelRef& model);

 private:
  /// What a row of outputs stands for.
  enum class Meaning : std::uint8_t { kClasses, kOneLogit, kLabels, kValues };

  Meaning meaning_of(const at::Tensor& output, std::size_t table_targets) const;
  /// The cells for each row of `output`, or none if it has no place in the table.
  std::vector<trainer::Prediction::Row> cells_of(const at::Tensor& output,
                                                 const std::vector<std::string>& targets) const;
  std::vector<trainer::Prediction::Row> class_cells(const at::Tensor& shares) const;

  trainer::Context context_;
  /// The number of values in a sample's target, if the loss applies a sigmoid.
  std::optional<int64_t> sigmoid_targets_;
  std::optional<Meaning> meaning_;
};

}  // namespace standard
