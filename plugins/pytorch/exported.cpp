// Runs the .pt2 file of torch.export.save.

#include <zlib.h>

#include <sstream>

#include "archive.h"
#include "fusion.h"
#include "passes.h"
#include "refuse.h"

namespace pytorch {
namespace {

/// The folder in which trainer_cpp.export puts the program of evaluation mode.
constexpr const char* kEvaluationFolder = "eval/";

bool has_both_modes(Archive& archive) {
  return archive.zip.has(std::string(kEvaluationFolder) + "models/model.json");
}

Records records_of(Archive& archive, const std::string& folder) {
  return [&archive, folder](const std::string& name) {
    return archive.zip.has(folder + name) ? archive.zip.record(folder + name) : at::Tensor();
  };
}

int64_t fingerprint_of(const Graph& graph) {
  std::ostringstream text;
  for (const Node& node : graph.nodes) {
    text << node.target;
    for (const Operand& input : node.inputs) {
      input.for_each_slot([&](Slot slot) { text << ' ' << slot; });
      if (input.constant.isScalar() || input.constant.isIntList()) {
        text << ' ' << input.constant;
      } else if (input.constant.isTensor()) {
        text << ' ' << input.constant.toTensor().item();
      }
    }
  }
  const std::string bytes = text.str();
  return static_cast<int64_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

/// A program that is ready to run.
class Mode {
 public:
  Mode(Program program, bool keeps_changes)
      : program_(std::move(program)),
        written_(written_weights(program_)),
        keeps_changes_(keeps_changes),
        graph_(program_.graph) {
    fuse(graph_);
    if (keeps_changes && graph_.outputs.size() == 1 + program_.assigned.size()) {
      to_output_layer_ = without_output_layer(graph_);
    }
    graph_.plan_memory();
    if (to_output_layer_) {
      to_output_layer_->plan_memory();
    }
  }

  bool changes(Slot slot) const {
    return written_.contains(slot) || std::ranges::count(program_.assigned, slot) > 0;
  }
  const Program& program() const { return program_; }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs) { return run(graph_, inputs); }
  std::vector<at::Tensor> run_to_output_layer(const std::vector<at::Tensor>& inputs) {
    return to_output_layer_ ? run(*to_output_layer_, inputs) : std::vector<at::Tensor>();
  }

 private:
  std::vector<at::Tensor> run(const Graph& graph, const std::vector<at::Tensor>& inputs) {
    program_.shapes.check(inputs);
    Stack outputs = graph.run(arguments(inputs));
    const std::size_t count = outputs.size() - program_.assigned.size();
    if (keeps_changes_) {
      const at::NoGradGuard no_grad;
      for (std::size_t index = count; const Slot slot : program_.assigned) {
        program_.weights.at(slot).value.copy_(outputs[index++].toTensor());
      }
    }
    std::vector<at::Tensor> results;
    results.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      results.push_back(std::move(outputs[index]).toTensor());
    }
    return results;
  }

  Stack arguments(const std::vector<at::Tensor>& inputs) const {
    Stack values;
    values.reserve(program_.graph.slots);
    values.resize(program_.graph.inputs);
    for (const auto& entry : program_.weights) {
      values[entry.first] = entry.second.value;
    }
    for (const Slot slot : written_) {
      const at::Tensor& weight = program_.weights.at(slot).value;
      // A buffer that is written from the activations must not keep their history.
      if (!keeps_changes_ || !weight.requires_grad()) {
        values[slot] = keeps_changes_ ? weight.detach() : weight.clone();
      }
    }
    // The backward pass may need the value from before the assignment.
    if (keeps_changes_) {
      for (const Slot slot : program_.assigned) {
        values[slot] = program_.weights.at(slot).value.clone();
      }
    }
    for (std::size_t index = 0; const Slot slot : program_.inputs) {
      values[slot] = inputs.at(index++);
    }
    return values;
  }

  Program program_;
  std::set<Slot> written_;
  bool keeps_changes_;
  /// What runs. The program keeps its own graph, since checkpoints have that one's fingerprint.
  Graph graph_;
  std::optional<Graph> to_output_layer_;
};

class Exported : public Imported {
 public:
  Exported(Program training, Program evaluation)
      : training_(std::move(training), /*keeps_changes=*/true),
        evaluation_(std::move(evaluation), /*keeps_changes=*/false) {
    const Program& program = training_.program();
    for (const auto& [slot, weight] : program.weights) {
      weights.push_back(weight);
      weights.back().may_change = training_.changes(slot);
    }
    input_names = program.input_names;
    if (!convolutions_of(evaluation_.program()).empty()) {
      convolutions = convolutions_of(program);
    }
    fingerprint = fingerprint_of(program.graph);
  }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs, bool training) override {
    return (training ? training_ : evaluation_).run(inputs);
  }
  std::vector<at::Tensor> run_to_output_layer(const std::vector<at::Tensor>& inputs) override {
    return training_.run_to_output_layer(inputs);
  }

 private:
  Mode training_;
  Mode evaluation_;
};

Program read_program(Archive& archive, const std::string& folder, const Imported::Source& source,
                     const Program* same) {
  std::optional<Program> program;
  reading(archive.path, [&] {
    program.emplace(records_of(archive, folder), source.device, source.warn, same);
    generalize(program->graph);
    if (same != nullptr && (program->inputs.size() != same->inputs.size())) {
      refuse("in evaluation mode the model has the inputs ", c10::Join(", ", program->input_names),
             ", and in training mode ", c10::Join(", ", same->input_names));
    }
  });
  return std::move(program).value();
}

Program evaluation_of(const Program& training, Archive& archive, Archive* own_file,
                      const Imported::Source& source) {
  const bool has_both = has_both_modes(archive);
  if (const ModeCount modes = count_modes(training.graph);
      !has_both && modes.training == 0 && modes.evaluation > 0) {
    source.warn(kWasInEvaluationMode);
  }
  if (own_file != nullptr) {
    Program program = read_program(*own_file, "", source, &training);
    if (const ModeCount modes = count_modes(program.graph);
        modes.training > 0 && modes.evaluation == 0) {
      source.warn(
          "args.eval_file seems to be in training mode, so validation will be too\ncall "
          "model.eval() before exporting it");
    }
    return program;
  }
  if (has_both) {
    return read_program(archive, kEvaluationFolder, source, &training);
  }
  Program program = training;
  if (const std::vector<std::string> doubts = switch_to_evaluation(program); !doubts.empty()) {
    source.warn(c10::str("validation may differ from model.eval(), since ", doubts.front(),
                         ", and the file does not show whether it does so only in training\n",
                         kHowToAddEvaluation));
  }
  return program;
}

}  // namespace

std::unique_ptr<Imported> open_exported(Archive& training, Archive* evaluation,
                                        const Imported::Source& source) {
  Program program = read_program(training, "", source, nullptr);
  if (const auto size = program.shapes.fixed_batch_size()) {
    source.warn(c10::str("the export has fixed the batch size at ", *size,
                         "; trainer_cpp.export(model, example, file) leaves it free"));
  }
  if (const auto name = find_lost_assignment(program)) {
    source.warn(c10::str("the model computes something from its buffer ", *name,
                         " and never uses it\nif that is the buffer's new value, torch.export has "
                         "dropped the assignment; write self.NAME.copy_(value) instead"));
  }
  Program other = evaluation_of(program, training, evaluation, source);
  auto exported = std::make_unique<Exported>(std::move(program), std::move(other));
  exported->has_one_mode = evaluation == nullptr && !has_both_modes(training);
  return exported;
}

}  // namespace pytorch
