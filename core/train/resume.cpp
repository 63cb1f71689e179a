#include "core/train/resume.h"

#include "core/base/text.h"
#include "core/checkpoint/store.h"
#include "core/checkpoint/weight_fit.h"
#include "core/config/parse.h"
#include "core/train/data_facts.h"

namespace trainer::core {
namespace {

constexpr const char* kStartAnew =
    "undo the change, or start a new run from these weights, with -P in place of -R and with "
    "another -o";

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

void load_exactly(const NamedTensors& targets, const Checkpoint& checkpoint,
                  const std::string& file) {
  TensorMap saved = checkpoint.tensors(file);
  std::vector<std::string> problems;
  WeightFit fit;
  const at::NoGradGuard no_grad;
  for (const auto& [name, target] : targets) {
    if (const auto entry = saved.extract(name); entry.empty()) {
      problems.push_back(name + " is missing from the file");
    } else if (const auto misfit = fit.misfit(name, target, entry.mapped())) {
      problems.push_back(*misfit);
    } else {
      target.copy_(entry.mapped());
    }
  }
  for (const auto& entry : saved) {
    problems.push_back(entry.first + " is missing from the model");
  }
  if (!problems.empty()) {
    fail("the model no longer fits the checkpoint {}\n{}\n{}", checkpoint.folder().string(),
         some_of(problems), kStartAnew);
  }
}

}  // namespace

std::optional<Checkpoint> find_checkpoint(const RankContext& rank, const RunFolder& run,
                                          bool trains) {
  std::string name;
  std::string manifest;
  if (rank.group.is_main()) {
    const auto newest = CheckpointStore(run.checkpoints()).newest([&](const std::string& problem) {
      rank.log.warn(run.shown(problem));
    });
    name = newest ? newest->folder().filename().string() : "";
    manifest = newest ? to_text(newest->manifest()) : "";
  }
  const Json first = rank.group.all_gather({name, Checksum::of(manifest).crc}).front();
  name = first[0];
  if (!name.empty()) {
    const fs::path folder = run.checkpoints() / name;
    if (!fs::exists(folder) ||
        Checksum::of(to_text(Checkpoint(folder).manifest())).crc != first[1]) {
      fail(
          "rank 0 resumes from {}, which is not on this machine, or is another run's here\nput the "
          "run folder on a shared "
          "file system, or copy it here",
          folder.string());
    }
    return Checkpoint(folder);
  }
  if (fs::exists(run.saved_marker())) {
    throw SharedError(
        fmt::format("the checkpoints of this run are no longer in {}\nput them back, or start "
                    "anew without -R and with another -o",
                    run.checkpoints().string()));
  }
  if (!trains) {
    throw SharedError(fmt::format("{} has no checkpoint", run.location().string()));
  }
  rank.log.warn_once("there is no checkpoint yet, so the run starts from its beginning");
  return std::nullopt;
}

ConfigChanges check_resumable(const RankContext& rank, const Components& components,
                              const DataFingerprints& fingerprints, const Checkpoint& checkpoint) {
  const Manifest& manifest = checkpoint.manifest();
  ConfigChanges changes = compare_configs(
      parse_toml(checkpoint.text(kConfigFile), (checkpoint.folder() / kConfigFile).string()),
      *rank.config.resolved);
  if (components.training && components.training->dataset_size != manifest.dataset_size) {
    changes.refused.push_back(fmt::format("the training set had {}, and now has {}",
                                          counted(manifest.dataset_size, "sample"),
                                          with_commas(components.training->dataset_size)));
  }
  if (components.training && !components.data_info.class_names.empty()) {
    const ClassChanges classes(checkpoint.data_info().class_names,
                               components.data_info.class_names);
    if (!classes.text.empty()) {
      (classes.has_moved ? changes.refused : changes.allowed)
          .push_back("the training set has other classes: " + classes.text);
    }
  }
  if (differ(manifest.fingerprints.training, fingerprints.training)) {
    changes.allowed.emplace_back(
        "the training set has other data, so the run no longer equals an unbroken one");
  }
  if (!changes.refused.empty()) {
    throw SharedError(fmt::format("the config no longer fits the checkpoint {}\n{}\n{}",
                                  checkpoint.folder().string(), fmt::join(changes.refused, "\n"),
                                  kStartAnew));
  }
  if (manifest.world_size != rank.group.size()) {
    changes.allowed.push_back(fmt::format("the world size was {}, and is now {}",
                                          manifest.world_size, rank.group.size()));
  }
  if (manifest.runtime != rank.runtime.to_string()) {
    changes.allowed.push_back(fmt::format("the ranks ran {}, and now run {}", manifest.runtime,
                                          rank.runtime.to_string()));
  }
  compare_builds(manifest.plugins, rank.plugins, changes.allowed);
  for (const std::string& change : changes.allowed) {
    rank.log.warn_once("changed since the checkpoint: " + change);
  }
  if (components.training && !rank.runtime.device.is_cpu() &&
      !rank.settings().meta.keep_reproducibility) {
    rank.log.info(
        "on a GPU, a resumed run differs from an unbroken one by rounding, unless "
        "meta.keep_reproducibility is true");
  }
  return changes;
}

void load_checkpoint(const RankContext& rank, Components& components,
                     const Checkpoint& checkpoint) {
  const int saved_rank =
      checkpoint.manifest().world_size == rank.group.size() ? rank.group.rank() : 0;
  load_exactly(components.models.weights(), checkpoint, kWeightsFile);
  if (const std::string file = state_file(kBuffersState, saved_rank); checkpoint.has(file)) {
    load_exactly(components.models.buffers(), checkpoint, file);
  }
  components.load_state_dict(
      [&](const std::string& name) {
        const std::string own = state_file(name, saved_rank);
        const std::string file = checkpoint.has(own) ? own : state_file(name, 0);
        return checkpoint.has(file) ? std::optional(checkpoint.tensors(file)) : std::nullopt;
      },
      rank.log);
}

}  // namespace trainer::core
