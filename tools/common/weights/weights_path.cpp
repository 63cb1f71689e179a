#include "tools/common/weights/weights_path.h"

#include "core/checkpoint/store.h"
#include "core/config/parse.h"

namespace trainer::cli {
namespace {

std::string scored_weights_of(const Checkpoint& checkpoint) {
  if (const std::string& file = checkpoint.manifest().scored_weights; !file.empty()) {
    return checkpoint.has(file) ? file : kWeightsFile;
  }
  // In release 1.0.0, only the config shows that validation used an average.
  const Value config = parse_toml(checkpoint.text(kConfigFile), kConfigFile);
  const Value* callbacks =
      config.find("validation_dataset") == nullptr ? nullptr : config.find("callbacks");
  std::string file = kWeightsFile;
  for (const Value& callback : callbacks == nullptr ? std::vector<Value>{} : callbacks->items) {
    const Value* path = callback.find("path");
    const Value* validates = find_path(callback, "args.validate");
    if (path != nullptr && path->text == "std.EMA" && validates != nullptr && validates->boolean) {
      file = state_file(join_path("callbacks", callback.key), 0);
    }
  }
  return file;
}

/// Some ways to copy a run leave out its links, or turn them into small files.
fs::path through_link(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored) && fs::is_directory(path.parent_path(), ignored) &&
      (path.filename() == "latest" || path.filename() == "best")) {
    const fs::path found =
        CheckpointStore(path.parent_path()).behind_link(path.filename().string());
    return found.empty() ? path : found;
  }
  return path;
}

}  // namespace

std::optional<Checkpoint> checkpoint_around(const fs::path& file) {
  std::error_code missing;
  fs::path folder = fs::canonical(file, missing).parent_path();
  if (folder.filename() == "state") {
    folder = folder.parent_path();
  }
  // Other tools write a manifest.json too.
  if (missing || !fs::exists(folder / kManifestFile) || !fs::exists(folder / kConfigFile) ||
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

fs::path weights_file(const fs::path& path) {
  const fs::path named = path.has_filename() ? path : path.parent_path();
  const fs::path given = through_link(named);
  if (std::error_code ignored; !fs::is_directory(given, ignored)) {
    return path;
  }
  if (const auto best =
          named.filename() == "best" ? checkpoint_around(given / kWeightsFile) : std::nullopt) {
    return given / scored_weights_of(*best);
  }
  for (const char* name : {kWeightsFile, "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (fs::exists(given / name)) {
      return given / name;
    }
  }
  for (const char* link : {"latest", "checkpoints/latest"}) {
    if (fs::path file = through_link(given / link) / kWeightsFile; fs::exists(file)) {
      return file;
    }
  }
  fail("{} holds no {}; name a checkpoint, a run folder or a file of weights", path.string(),
       kWeightsFile);
}

std::optional<std::string> warn_of_unscored_weights(const fs::path& path) {
  const fs::path file = weights_file(path);
  const auto checkpoint = file.filename() == kWeightsFile ? checkpoint_around(file) : std::nullopt;
  const std::string scored = checkpoint ? scored_weights_of(*checkpoint) : kWeightsFile;
  if (scored == kWeightsFile) {
    return std::nullopt;
  }
  return fmt::format(
      "{} has the weights that were being trained, while the run's scores are those of their "
      "average\nfor the average, name the run's checkpoints/best, or {}",
      file.string(), (file.parent_path() / scored).string());
}

}  // namespace trainer::cli
