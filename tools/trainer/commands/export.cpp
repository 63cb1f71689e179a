#include "tools/trainer/commands/export.h"

#include "core/checkpoint/weight_matching.h"
#include "core/checkpoint/weights.h"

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

}  // namespace

std::int64_t export_weights(const fs::path& source, const fs::path& target) {
  const host::WeightsFormat& format = format_for(target);
  if (fs::exists(target)) {
    fail("{} already exists; remove it, or choose another name", target.string());
  }
  const std::vector<StateDict> dicts = read_weights(source);
  const TensorMap& tensors = likeliest_weights(dicts).tensors;
  create_folder(fs::absolute(target).parent_path());
  replace_file(target, [&](File& file) {
    format.write(tensors, [&](std::string_view piece) { file.write(piece); });
  });
  return std::ssize(tensors);
}

}  // namespace trainer::cli
