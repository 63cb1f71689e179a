#include "core/checkpoint/weights.h"

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/safetensors.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::core {
namespace {

/// The checkpoint that `file` is part of, so that its checksum is not passed over.
std::optional<Checkpoint> checkpoint_around(const fs::path& file) {
  fs::path folder = fs::canonical(file).parent_path();
  if (folder.filename() == "state") {
    folder = folder.parent_path();
  }
  // Other tools write a manifest.json too.
  if (!fs::exists(folder / kManifestFile) || !fs::exists(folder / kConfigFile) ||
      !fs::exists(folder / "state")) {
    return std::nullopt;
  }
  try {
    return Checkpoint(folder);
  } catch (const Error& error) {
    fail("{}\nto use {} unchecked, copy it out of that folder", error.what(),
         file.filename().string());
  }
}

std::vector<StateDict> parse_weights(std::string_view bytes) {
  std::vector<std::string> descriptions;
  for (const host::WeightsFormat* format : weights_formats()) {
    if (format->recognizes(bytes)) {
      return format->read(bytes);
    }
    descriptions.push_back(format->description());
  }
  if (bytes.starts_with("version https://git-lfs")) {
    fail("it is only a Git LFS pointer; fetch the file with git lfs pull");
  }
  if (bytes.empty()) {
    fail("it is empty");
  }
  fail("it is {} {}", descriptions.size() > 1 ? "neither" : "not",
       fmt::join(descriptions, " nor "));
}

}  // namespace

std::vector<const host::WeightsFormat*> weights_formats() {
  std::vector formats = {&safetensors_format()};
  std::ranges::copy(runtime_plugins<host::WeightsFormat>(), std::back_inserter(formats));
  return formats;
}

fs::path weights_file(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    for (const fs::path& folder : {path, path / "latest", path / "checkpoints/latest"}) {
      if (fs::exists(folder / kWeightsFile)) {
        return folder / kWeightsFile;
      }
    }
    fail("{} holds no {}; name a checkpoint, a run folder or a file of weights", path.string(),
         kWeightsFile);
  }
  return path;
}

std::vector<StateDict> read_weights(const fs::path& source) {
  const fs::path path = weights_file(source);
  const MappedFile file(path);
  if (const auto checkpoint = checkpoint_around(path)) {
    const std::string name = fs::canonical(path).lexically_relative(checkpoint->folder()).string();
    if (checkpoint->has(name)) {
      TensorMap tensors = checkpoint->tensors(name);
      // A component's copy of the weights, such as an average, is completed with the model's rest.
      if (name != kWeightsFile) {
        tensors.merge(checkpoint->tensors(kWeightsFile));
      }
      return {{.path = "", .tensors = std::move(tensors)}};
    }
  }
  try {
    return parse_weights(file.bytes());
  } catch (const Error& error) {
    fail("cannot read weights from {}: {}", path.string(), error.what());
  }
}

}  // namespace trainer::core
