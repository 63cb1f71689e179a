#include "core/engine/restore.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include "core/base/text.h"
#include "core/checkpoint/match.h"
#include "core/checkpoint/store.h"
#include "core/checkpoint/weights.h"
#include "core/config/compare.h"
#include "core/config/parse.h"
#include "core/engine/state_files.h"
#include "core/engine/states.h"

namespace trainer::core {
namespace {

constexpr const char* kStartAnew =
    "undo the change, or start a new run from these weights with -P and another -o";

/// Scoring and predicting take all that the model has: an untrained part would only mislead.
Match match_preloaded(const Run& run, NamedTensors model, const fs::path& path) {
  const MetaSettings& meta = run.settings().meta;
  const TensorMap needed = run.task.trains() ? TensorMap{} : TensorMap(model.begin(), model.end());
  const auto is_excepted = [&](const std::string& name) {
    return !needed.contains(name) &&
           std::ranges::any_of(meta.preload_except, [&](const std::string& pattern) {
             return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
           });
  };
  std::vector<StateDict> dicts = read_weights(path);
  for (StateDict& dict : dicts) {
    for (const auto& [name, tensor] : std::exchange(dict.tensors, {})) {
      const std::string bare =
          name.substr(name.starts_with(meta.preload_prefix) ? meta.preload_prefix.size() : 0);
      if (!is_excepted(bare)) {
        dict.tensors.emplace(bare, tensor);
      }
    }
  }
  std::erase_if(model, [&](const auto& entry) { return is_excepted(entry.first); });
  return match_weights(model, dicts);
}

void preload(Run& run, const Assembly& assembly, const fs::path& path) {
  const Match match = match_preloaded(run, assembly.models.weights(), path);
  const std::string source = weights_file(path).string() +
                             (match.path.empty() ? "" : fmt::format(" (under \"{}\")", match.path));
  if (match.pairs.empty()) {
    throw SharedError(fmt::format("no tensor of {} fits the model{}", source, match.problems()));
  }
  if (!match.exact() && run.settings().meta.strict_preload) {
    throw SharedError(
        fmt::format("{} does not fit the model{}\nto load the {} that do fit, add --no-strict",
                    source, match.problems(), counted(std::ssize(match.pairs), "tensor")));
  }
  if (!match.exact()) {
    run.log.warn_once(fmt::format("{} fits the model only in part{}", source, match.problems()));
  }
  match.apply();
  run.log.info(
      fmt::format("loaded {} from {}", counted(std::ssize(match.pairs), "tensor"), source));
}

std::optional<Checkpoint> choose_checkpoint(Run& run) {
  std::string name;
  if (run.group.is_main()) {
    const auto newest =
        CheckpointStore(run.task.resume_from.checkpoints()).newest([&](const std::string& problem) {
          run.log.warn(problem);
        });
    name = newest ? newest->folder().filename().string() : "";
  }
  name = run.group.exchange_bytes(name).front();
  if (name.empty()) {
    return std::nullopt;
  }
  const fs::path folder = run.task.resume_from.checkpoints() / name;
  if (!fs::exists(folder)) {
    fail(
        "rank 0 resumes from {}, which is not on this machine\nput the run folder on a shared file "
        "system, or copy it here",
        folder.string());
  }
  return Checkpoint(folder);
}

void compare_builds(PluginBuilds saved, const PluginBuilds& current,
                    std::vector<std::string>& changes) {
  for (const auto& [module, hash] : current.hashes) {
    if (saved.versions.contains(module) && saved.hashes[module] != hash) {
      changes.push_back(fmt::format(
          "the plugin {} was {} (sha256 {:.12}), and is now {} (sha256 {:.12})", module,
          saved.versions[module], saved.hashes[module], current.versions.at(module), hash));
    }
  }
}

/// Refuses the changes that make it another run, and reports the rest.
ConfigChanges check_fit(Run& run, const Assembly& assembly, const Checkpoint& checkpoint) {
  const Manifest& manifest = checkpoint.manifest();
  ConfigChanges changes = compare_configs(
      parse_toml(checkpoint.text(kConfigFile), (checkpoint.folder() / kConfigFile).string()),
      *run.config.resolved);
  if (assembly.training && assembly.training->sampler.dataset_size != manifest.dataset_size) {
    changes.refused.push_back(fmt::format("the training set had {}, and now has {}",
                                          counted(manifest.dataset_size, "sample"),
                                          with_commas(assembly.training->sampler.dataset_size)));
  }
  if (!changes.refused.empty()) {
    throw SharedError(fmt::format("the config no longer fits the checkpoint {}\n{}\n{}",
                                  checkpoint.folder().string(), fmt::join(changes.refused, "\n"),
                                  kStartAnew));
  }
  if (manifest.world_size != run.group.size()) {
    changes.allowed.push_back(
        fmt::format("the world size was {}, and is now {}", manifest.world_size, run.group.size()));
  }
  if (manifest.runtime != run.runtime.to_string()) {
    changes.allowed.push_back(
        fmt::format("the ranks ran {}, and now run {}", manifest.runtime, run.runtime.to_string()));
  }
  compare_builds(manifest.plugins, run.catalog.builds(), changes.allowed);
  for (const std::string& change : changes.allowed) {
    run.log.warn_once("changed since the checkpoint: " + change);
  }
  return changes;
}

void load_exactly(const NamedTensors& targets, const Checkpoint& checkpoint,
                  const std::string& file) {
  const Match match = match_weights(targets, {{.path = "", .tensors = checkpoint.tensors(file)}});
  if (!match.exact()) {
    fail("the model no longer fits the checkpoint {}{}\n{}", checkpoint.folder().string(),
         match.problems(), kStartAnew);
  }
  match.apply();
}

void load_states(Run& run, Assembly& assembly, const Checkpoint& checkpoint) {
  const int rank = checkpoint.manifest().world_size == run.group.size() ? run.group.rank() : 0;
  load_exactly(assembly.models.weights(), checkpoint, kWeightsFile);
  if (const std::string file = state_file(kBuffersLocation, rank); checkpoint.has(file)) {
    load_exactly(assembly.models.buffers(), checkpoint, file);
  }
  restore_states(assembly, run.log, [&](const std::string& location) {
    const std::string file =
        state_file(location, checkpoint.has(state_file(location, rank)) ? rank : 0);
    return checkpoint.has(file) ? std::optional(checkpoint.tensors(file)) : std::nullopt;
  });
}

void resume(Run& run, Assembly& assembly, const Checkpoint& checkpoint) {
  const Manifest& manifest = checkpoint.manifest();
  run.log.info(fmt::format("resuming from {}", checkpoint.folder().string()));
  const ConfigChanges changes = check_fit(run, assembly, checkpoint);
  run.position = manifest.position;
  run.scores = manifest.scores;
  run.best = manifest.best;
  if (changes.touch({"trainer.train.epochs", "trainer.train.max_steps", "callbacks.*"})) {
    run.position.stop_reason.clear();
  }
  const std::string family = run.monitor().substr(0, run.monitor().find('/'));
  const std::string scorer = family == "loss" ? "loss_function" : join_path("metrics", family);
  run.monitor_changed =
      changes.touch({"trainer.validation.monitor", "trainer.validation.save_max_metric_score",
                     "validation_dataset.path", "validation_dataset.args.*", scorer + ".*"});
  if (run.best && run.monitor_changed) {
    run.log.warn_once("the monitored score has changed, so the best checkpoint is chosen afresh");
    run.best.reset();
  }
  if (run.group.is_main()) {
    run.unlogged.add(manifest.unlogged);
  }
  load_states(run, assembly, checkpoint);
}

}  // namespace

std::optional<Checkpoint> restore(Run& run, Assembly& assembly) {
  if (run.task.resume_from.exists()) {
    if (auto checkpoint = choose_checkpoint(run)) {
      resume(run, assembly, *checkpoint);
      return checkpoint;
    }
    if (fs::exists(run.task.resume_from.saved_marker())) {
      throw SharedError(
          fmt::format("the checkpoints of this run are no longer in {}\nput them back, or start "
                      "anew with another -o",
                      run.task.resume_from.checkpoints().string()));
    }
    if (!run.task.trains()) {
      throw SharedError(fmt::format("{} has no checkpoint", run.task.resume_from.root.string()));
    }
    run.log.warn_once("there is no checkpoint yet, so the run starts from its beginning");
  }
  if (const auto& path = run.settings().meta.preloaded_model_path) {
    // Only rank 0 reads, which spares a large file's memory on all the others.
    if (run.group.is_main()) {
      preload(run, assembly, *path);
    }
    run.group.broadcast(values_of(assembly.models.weights()));
  } else if (!run.task.trains()) {
    run.log.warn_once("without -P or -R, the model is untrained");
  }
  return std::nullopt;
}

}  // namespace trainer::core
