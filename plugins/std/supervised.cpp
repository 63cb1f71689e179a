#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "components.h"

namespace standard {
namespace {

using trainer::Batch;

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

class Supervised : public trainer::Trainer, public trainer::Predicts, public trainer::Stateless {
 public:
  explicit Supervised(const trainer::Context& context)
      : context_(context),
        model_(context.model()),
        loss_(context.loss()),
        optimizer_(context.optimizer()) {}

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) { return loss_(forward(batch), batch); });
  }

  void eval_step(trainer::EvalStep& step) override {
    const Batch output = forward(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

  /// A line of JSON for each sample, with the model's "output". A classifier also fills the
  /// table.
  void predict(trainer::Prediction& prediction) override {
    std::ofstream out;
    int64_t index = 0;
    prediction.for_each_batch([&](const Batch& batch) {
      if (!out.is_open()) {
        out.open(prediction.output(".jsonl"));
        out << std::setprecision(std::numeric_limits<float>::max_digits10);
      }
      const Batch results = model_(batch);
      const torch::Tensor output = results["output"].to(torch::kCPU, torch::kDouble).contiguous();
      if (!is_classifier_) {
        is_classifier_ = classifies(results);
      }
      if (*is_classifier_) {
        add_rows(prediction, output, index);
      }
      for (const torch::Tensor& row : output.unbind()) {
        out << "{\"index\":" << index++;
        if (row.dim() == 1 && row.numel() > 1) {
          const auto guess = row.argmax().item<int64_t>();
          out << ",\"argmax\":" << guess;
          if (const auto& names = context_.class_names(); guess < std::ssize(names)) {
            out << ",\"class\":" << nlohmann::json(names.begin()[guess]);
          }
        }
        const auto* value = row.const_data_ptr<double>();
        write_json(out << ",\"output\":", row.sizes(), value);
        out << "}\n";
      }
      TORCH_CHECK(out.flush(), "cannot write the results: ", c10::utils::str_error(errno));
    });
  }

 private:
  /// Without class names, only the loss can tell scores of classes from other numbers: it takes one
  /// integer for each row of them.
  bool classifies(const Batch& results) const {
    const torch::Tensor output = results["output"];
    if (output.dim() != 2 || output.size(1) < 2) {
      return false;
    }
    if (!context_.class_names().empty()) {
      return true;
    }
    try {
      loss_({{"output", output}}, {{"target", output.new_zeros({output.size(0)}, torch::kLong)}});
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void add_rows(trainer::Prediction& prediction, const torch::Tensor& scores, int64_t index) const {
    const auto name_of = [&names = context_.class_names()](int64_t number) {
      return number < std::ssize(names) ? names.begin()[number] : std::to_string(number);
    };
    // A model that ends in a softmax has given probabilities already.
    const bool are_probabilities =
        scores.ge(0).all().item<bool>() && scores.sum(1).sub(1).abs().lt(1e-5).all().item<bool>();
    for (const torch::Tensor& sample : (are_probabilities ? scores : scores.softmax(1)).unbind()) {
      const auto guess = sample.argmax().item<int64_t>();
      const auto* shares = sample.const_data_ptr<double>();
      trainer::Prediction::Row row = {{"index", index++},
                                      {"class", std::isnan(shares[guess]) ? "" : name_of(guess)},
                                      {"probability", shares[guess]}};
      for (int64_t number = 0; number < sample.numel(); ++number) {
        row.emplace_back("p(" + name_of(number) + ")", shares[number]);
      }
      prediction.add_row(row);
    }
  }

  Batch forward(const Batch& batch) {
    Batch output = model_(batch);
    if (!std::exchange(has_checked_classes_, true) && output.contains("output") &&
        batch.contains("target") && output["output"].dim() == 2 && batch["target"].dim() == 1) {
      check_classes("training", context_.train_dataset(), output, batch);
      check_classes("validation", context_.validation_dataset(), output, batch);
    }
    return output;
  }

  /// A label that the model has no output for may first come hours into an epoch.
  void check_classes(const char* set, const trainer::Dataset* dataset, const Batch& output,
                     const Batch& batch) const {
    const auto* classes = dynamic_cast<const trainer::HasClasses*>(dataset);
    const int64_t outputs = output["output"].size(1);
    if (classes == nullptr) {
      return;
    }
    if (const int64_t highest = classes->num_classes() - 1;
        highest >= outputs && is_out_of_bounds(highest, output, batch)) {
      throw trainer::SetupError(
          c10::str("the ", set, " set has labels up to ", highest,
                   ", and the model has outputs only for the classes 0 to ", outputs - 1,
                   "\nnumber the classes from 0, or give the model ", highest + 1, " outputs"));
    }
    if (const int64_t named = std::ssize(classes->class_names());
        named > 0 && named < outputs && context_.train_dataset() == nullptr &&
        context_.class_names().empty() && context_.rank() == 0) {
      context_.warn(c10::str(
          "the validation set has ", named, " classes, and the model ", outputs,
          " outputs, whose names were not saved with its weights; if the set lacks a class, the "
          "others have the wrong numbers, and the scores are wrong\nlist the training set's "
          "classes "
          "in validation_dataset.args.classes"));
    }
  }

  /// Only the loss knows whether it ignores or maps such a label. It is asked on the CPU, since on
  /// a GPU the answer would end the process.
  bool is_out_of_bounds(int64_t label, const Batch& output, const Batch& batch) const {
    const auto on_cpu = [](Batch copy) {
      for (const auto& [name, tensor] : trainer::NamedTensors(copy.tensors())) {
        copy.set(name, tensor.detach().cpu());
      }
      return copy;
    };
    Batch trial = on_cpu(batch);
    trial.set("target", torch::full_like(trial["target"], label));
    try {
      loss_(on_cpu(output), trial);
    } catch (const std::exception& error) {
      return std::string_view(error.what()).find("out of bounds") != std::string_view::npos;
    }
    return false;
  }

  trainer::Context context_;
  bool has_checked_classes_ = false;
  std::optional<bool> is_classifier_;
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
};

}  // namespace

void add_supervised(trainer::Registry& registry) {
  registry.add<Supervised>("Supervised", "One model, one loss and one optimizer.");
}

}  // namespace standard
