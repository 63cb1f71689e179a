#include "core/train/preload.h"

#include <fnmatch.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/checkpoint/weight_matching.h"
#include "core/checkpoint/weights.h"
#include "core/train/models.h"

namespace trainer::core {
namespace {

/// `meta.preload_except` spares the model's own tensors only for training, since an untrained part
/// would make scores and predictions wrong.
WeightMatch match_preloaded(const MetaSettings& meta, bool trains, NamedTensors model,
                            const fs::path& path) {
  const TensorMap needed = trains ? TensorMap{} : TensorMap(model.begin(), model.end());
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

void load_matching(const RankContext& rank, bool trains, const NamedTensors& weights,
                   const fs::path& path) {
  const WeightMatch match = match_preloaded(rank.settings().meta, trains, weights, path);
  const std::string source = weights_file(path).string() +
                             (match.path.empty() ? "" : fmt::format(" (under \"{}\")", match.path));
  if (match.pairs.empty()) {
    throw SharedError(fmt::format("no tensor of {} fits the model{}", source, match.problems()));
  }
  if (!match.exact() && rank.settings().meta.strict_preload) {
    throw SharedError(
        fmt::format("{} does not fit the model{}\nto load the {} that do fit, add --no-strict",
                    source, match.problems(), counted(std::ssize(match.pairs), "tensor")));
  }
  if (!match.exact()) {
    rank.log.warn_once(fmt::format("{} fits the model only in part{}", source, match.problems()));
  }
  match.apply();
  rank.log.info(
      fmt::format("loaded {} from {}", counted(std::ssize(match.pairs), "tensor"), source));
}

}  // namespace

void preload_weights(const RankContext& rank, const NamedTensors& weights, bool trains) {
  if (const auto& path = rank.settings().meta.preloaded_model_path) {
    // Only rank 0 reads, which spares a large file's memory on all the others.
    if (rank.group.is_main()) {
      load_matching(rank, trains, weights, *path);
    }
    rank.group.broadcast(values_of(weights));
  } else if (!trains) {
    rank.log.warn_once("without -P or -R, the model is untrained");
  }
}

}  // namespace trainer::core
