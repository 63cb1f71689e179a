#include "tools/trainer/export/weights.h"

#include "core/base/text.h"
#include "core/config/parse.h"
#include "tools/common/weights/weight_matching.h"
#include "tools/common/weights/weights.h"
#include "tools/trainer/rank/terminal.h"

namespace trainer::cli {
namespace {

const host::WeightsFormat& format_for(const fs::path& target) {
  std::vector<std::string> known;
  for (const host::WeightsFormat* format : weights_formats()) {
    for (const std::string& extension : format->extensions()) {
      if (target.extension() == extension) {
        return *format;
      }
      known.push_back(extension);
    }
  }
  fail(
      "-o {}: the name must end in one of: .onnx, .pt2, .torchscript, {}\nfor a folder that "
      "transformers loads, end it with a /",
      target.string(), fmt::join(known, ", "));
}

/// Warns of the weights that a user might have meant, and that the export leaves behind.
void warn_of_other_weights(const fs::path& source, const std::vector<StateDict>& dicts) {
  std::vector<std::string> warnings;
  if (const auto warning = warn_of_unscored_weights(source)) {
    warnings.push_back(*warning);
  }
  const StateDict& taken = likeliest_weights(dicts);
  const WeightMatch match = match_weights({taken.tensors.begin(), taken.tensors.end()}, dicts);
  if (!match.rivals.empty()) {
    warnings.push_back(fmt::format("the export has the weights under {}, and not those under {}",
                                   taken.path, some_of(match.rivals)));
  }
  for (const std::string& warning : warnings) {
    print_to_stderr(fmt::format("warning: {}\n", warning));
  }
}

/// The tensors of one of a run's several models, under that model's own names.
TensorMap weights_of_model(const TensorMap& all, const std::string& model, const fs::path& source) {
  if (const auto checkpoint = checkpoint_around(weights_file(source))) {
    const Value config = parse_toml(checkpoint->text(kConfigFile), kConfigFile);
    std::vector<std::string> names;
    if (const Value* several = config.find("models")) {
      std::ranges::transform(several->items, std::back_inserter(names), &Value::key);
    }
    if (names.empty()) {
      names.emplace_back("model");
    }
    if (std::ranges::count(names, model) == 0) {
      fail("--model {}: the run has no such model; it has: {}", model, fmt::join(names, ", "));
    }
    if (names.size() == 1) {
      return all;
    }
  }
  TensorMap own;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(model + ".")) {
      own[name.substr(model.size() + 1)] = tensor;
    }
  }
  if (own.empty()) {
    fail("--model {0}: no tensor of {1} has a name that starts with \"{0}.\"", model,
         source.string());
  }
  return own;
}

}  // namespace

void check_export(const ExportOptions& target) {
  if (target.adapter && !target.is_folder()) {
    fail("--adapter writes a folder, so -o {} must have no extension, or end with a /",
         target.file.string());
  }
  if (!target.is_whole_model()) {
    if (!target.is_folder()) {
      format_for(target.file);
    }
    if (!target.free_dims.empty()) {
      fail("--free-dims goes with .onnx, .pt2 or .torchscript; a file of weights has no inputs");
    }
  }
  if (fs::exists(target.file) &&
      !(target.is_folder() && fs::is_directory(target.file) && fs::is_empty(target.file))) {
    fail("{} already exists; remove it, or choose another name", target.file.string());
  }
}

bool has_adapters(const fs::path& source) {
  const auto checkpoint = checkpoint_around(weights_file(source));
  return checkpoint && !checkpoint->manifest().frozen_files.empty();
}

void warn_of_better_weights(const fs::path& source) {
  const auto checkpoint = fs::is_directory(source / "checkpoints")
                              ? checkpoint_around(weights_file(source))
                              : std::nullopt;
  if (const auto best = checkpoint ? checkpoint->manifest().best : std::nullopt;
      checkpoint && best && best->step != checkpoint->manifest().state.step) {
    print_to_stderr(fmt::format(
        "warning: the export has the run's latest weights, of step {}; its best, of step {}, are "
        "in {}\n",
        checkpoint->manifest().state.step, best->step, (source / "checkpoints/best").string()));
  }
}

void write_weights(const TensorMap& tensors, const DataInfo& info, const fs::path& file) {
  const host::Metadata metadata = to_metadata(info);
  create_folder(fs::absolute(file).parent_path());
  replace_file(file, [&](File& draft) {
    format_for(file).write(tensors, metadata, [&](std::string_view piece) { draft.write(piece); });
  });
}

std::string export_weights(const fs::path& source, const ExportOptions& target) {
  const std::vector<StateDict> dicts = read_weights(source);
  const TensorMap& all = likeliest_weights(dicts).tensors;
  const TensorMap tensors =
      target.model.empty() ? all : weights_of_model(all, target.model, source);
  warn_of_other_weights(source, dicts);
  warn_of_better_weights(source);
  write_weights(tensors, read_data_info(source), target.file);
  return fmt::format("wrote {} of {} to {}\n", counted(std::ssize(tensors), "tensor"),
                     weights_file(source).string(), target.file.string());
}

}  // namespace trainer::cli
