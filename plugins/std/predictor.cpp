#include "predictor.h"

#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "../common/table_texts.h"

namespace standard {
namespace {

using trainer::Batch;
using Row = trainer::Prediction::Row;

/// Nested JSON lists. JSON has no NaN or infinity, so those are null.
void write_json(std::ostream& out, c10::IntArrayRef shape, const double*& value) {
  if (shape.empty()) {
    const double number = *value++;
    std::isfinite(number) ? out << number : out << "null";
    return;
  }
  out << '[';
  for (int64_t index = 0; index < shape.front(); ++index) {
    out << (index == 0 ? "" : ",");
    write_json(out, shape.slice(1), value);
  }
  out << ']';
}

void write_line(std::ostream& out, int64_t index, const torch::Tensor& row,
                const std::vector<std::string>& class_names, bool has_argmax) {
  out << "{\"index\":" << index;
  if (has_argmax && row.dim() == 1 && row.numel() > 1) {
    const auto guess = row.argmax().item<int64_t>();
    out << ",\"argmax\":" << guess;
    if (guess < std::ssize(class_names)) {
      out << ",\"class\":" << nlohmann::json(class_names.begin()[guess]);
    }
  }
  const auto* value = row.const_data_ptr<double>();
  write_json(out << ",\"output\":", row.sizes(), value);
  out << "}\n";
}

/// The sample's index, its own cells in the table that it came from, and then `results`.
Row whole_row(const Batch& batch, std::size_t sample, int64_t index, const Row& results) {
  Row row = {{"index", index}};
  for (const auto& [key, values] : batch.texts()) {
    if (key.starts_with(common::kCopiedColumn)) {
      const std::string name = key.substr(common::kCopiedColumn.size());
      const bool is_taken = name == "file" || name == "index" ||
                            std::ranges::count(results, name, &Row::value_type::first) > 0;
      row.emplace_back(is_taken ? "input(" + name + ")" : name, values.at(sample));
    }
  }
  row.insert(row.end(), results.begin(), results.end());
  return row;
}

/// A probability for each class, as mixup gives, is one label.
int64_t count_labels(const trainer::Dataset& dataset) {
  trainer::Random random{0};
  const Batch sample = dataset.get(0, random);
  const int64_t count = sample.contains("target") ? sample["target"].numel() : 0;
  const auto* classes = dynamic_cast<const trainer::HasClasses*>(&dataset);
  return count == 2 && classes != nullptr && classes->num_classes() == 2 ? 1 : count;
}

}  // namespace

Predictor::Predictor(const trainer::Context& context) : context_(context) {
  if (const auto* loss = dynamic_cast<const trainer::AppliesSigmoid*>(&*context.loss());
      loss != nullptr && loss->applies_sigmoid()) {
    sigmoid_targets_ = context.data_size("targets", count_labels).value_or(0);
  }
}

void Predictor::predict(trainer::Prediction& prediction, const trainer::ModelRef& model) {
  std::ofstream out;
  int64_t index = 0;
  prediction.for_each_batch([&](const Batch& batch) {
    if (!out.is_open()) {
      out.open(prediction.output(".jsonl"));
      out << std::setprecision(std::numeric_limits<float>::max_digits10);
    }
    const torch::Tensor given = model(batch)["output"];
    const torch::Tensor output = given.to(torch::kCPU, torch::kDouble).contiguous();
    const std::vector<std::string> targets = common::target_columns(batch);
    if (!meaning_) {
      meaning_ = meaning_of(given, targets.size());
    }
    const std::vector<Row> cells = cells_of(output, targets);
    for (std::size_t sample = 0; const torch::Tensor& row : output.unbind()) {
      if (!cells.empty()) {
        prediction.add_row(whole_row(batch, sample, index, cells[sample]));
      }
      write_line(out, index++, row, context_.class_names(),
                 /*has_argmax=*/targets.size() < 2 && meaning_ != Meaning::kLabels);
      ++sample;
    }
    TORCH_CHECK(out.flush(), "cannot write the results: ", c10::utils::str_error(errno));
  });
}

/// Without class names, only the loss can tell scores of classes from other numbers: it takes one
/// integer for each row of them.
Predictor::Meaning Predictor::meaning_of(const at::Tensor& output,
                                         std::size_t table_targets) const {
  if (output.dim() > 2) {
    return Meaning::kValues;
  }
  if (output.dim() < 2 || output.size(1) < 2) {
    return sigmoid_targets_ ? Meaning::kOneLogit : Meaning::kValues;
  }
  if (!context_.class_names().empty()) {
    return Meaning::kClasses;
  }
  if (table_targets > 1 || sigmoid_targets_ > 1) {
    return sigmoid_targets_ ? Meaning::kLabels : Meaning::kValues;
  }
  try {
    context_.loss()({{"output", output}},
                    {{"target", output.new_zeros({output.size(0)}, torch::kLong)}});
    return Meaning::kClasses;
  } catch (const std::exception&) {
    return Meaning::kValues;
  }
}

std::vector<Row> Predictor::cells_of(const at::Tensor& output,
                                     const std::vector<std::string>& targets) const {
  if (meaning_ == Meaning::kOneLogit) {
    return class_cells(torch::stack({-output.flatten(), output.flatten()}, 1).sigmoid());
  }
  if (meaning_ == Meaning::kClasses) {
    // A model that ends in a softmax has given probabilities already.
    const bool are_probabilities = !sigmoid_targets_ && output.ge(0).all().item<bool>() &&
                                   output.sum(1).sub(1).abs().lt(1e-5).all().item<bool>();
    return class_cells(are_probabilities ? output : output.softmax(1));
  }
  const bool are_labels = meaning_ == Meaning::kLabels;
  std::vector<Row> rows;
  if (!are_labels && targets.empty()) {
    return rows;
  }
  for (const torch::Tensor& sample : (are_labels ? output.sigmoid() : output).unbind()) {
    Row& row = rows.emplace_back();
    for (int64_t number = 0; number < sample.numel(); ++number) {
      const std::string name =
          sample.numel() == std::ssize(targets) ? targets.begin()[number] : std::to_string(number);
      row.emplace_back((are_labels ? "p(" : "predicted(") + name + ")",
                       sample.const_data_ptr<double>()[number]);
    }
  }
  return rows;
}

std::vector<Row> Predictor::class_cells(const at::Tensor& shares) const {
  const auto name_of = [&names = context_.class_names()](int64_t number) {
    return number < std::ssize(names) ? names.begin()[number] : std::to_string(number);
  };
  std::vector<Row> rows;
  for (const torch::Tensor& sample : shares.unbind()) {
    const auto guess = sample.argmax().item<int64_t>();
    const auto* share = sample.const_data_ptr<double>();
    Row& row = rows.emplace_back(Row{{"class", std::isnan(share[guess]) ? "" : name_of(guess)},
                                     {"probability", share[guess]}});
    for (int64_t number = 0; number < sample.numel(); ++number) {
      row.emplace_back("p(" + name_of(number) + ")", share[number]);
    }
  }
  return rows;
}

}  // namespace standard
