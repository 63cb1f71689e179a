#include "tools/trainer/commands/export.h"

#include "core/base/text.h"
#include "core/checkpoint/weight_matching.h"
#include "core/checkpoint/weights.h"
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
  fail("-o {}: the name must end in one of: {}", target.string(), fmt::join(known, ", "));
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
  const auto checkpoint = fs::is_directory(source / "checkpoints")
                              ? checkpoint_around(weights_file(source))
                              : std::nullopt;
  if (const auto best = checkpoint ? checkpoint->manifest().best : std::nullopt;
      checkpoint && best && best->step != checkpoint->manifest().state.step) {
    warnings.push_back(fmt::format(
        "the export has the run's latest weights, of step {}; its best, of step {}, are in {}",
        checkpoint->manifest().state.step, best->step, (source / "checkpoints/best").string()));
  }
  for (const std::string& warning : warnings) {
    print_to_stderr(fmt::format("warning: {}\n", warning));
  }
}

}  // namespace

std::string export_weights(const fs::path& source, const fs::path& target) {
  const host::WeightsFormat& format = format_for(target);
  if (fs::exists(target)) {
    fail("{} already exists; remove it, or choose another name", target.string());
  }
  const std::vector<StateDict> dicts = read_weights(source);
  const TensorMap& tensors = likeliest_weights(dicts).tensors;
  const host::Metadata metadata = to_metadata(read_class_names(source));
  warn_of_other_weights(source, dicts);
  create_folder(fs::absolute(target).parent_path());
  replace_file(target, [&](File& file) {
    format.write(tensors, metadata, [&](std::string_view piece) { file.write(piece); });
  });
  return fmt::format("wrote {} of {} to {}\n", counted(std::ssize(tensors), "tensor"),
                     weights_file(source).string(), target.string());
}

}  // namespace trainer::cli
