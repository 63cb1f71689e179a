#include "core/train/non_finite.h"

#include <fmt/ranges.h>

#include <ranges>
#include <set>

namespace trainer::core {
namespace {

constexpr std::size_t kMaxListedSamples = 64;

/// Suspects, from the surest evidence to the weakest.
struct Suspects {
  std::set<std::int64_t> with_bad_values;
  std::set<std::int64_t> in_bad_batches;
  std::set<std::int64_t> in_the_step;
};

void find_bad_values(const MicroBatch& part, std::set<std::int64_t>& found) {
  for (const auto& entry : part.batch.tensors()) {
    const at::Tensor& tensor = entry.second;
    if (!tensor.is_floating_point() || tensor.dim() == 0 ||
        tensor.size(0) != std::ssize(part.indices)) {
      continue;
    }
    for (std::int64_t row = 0; const std::int64_t index : part.indices) {
      if (!tensor[row++].isfinite().all().item<bool>()) {
        found.insert(index);
      }
    }
  }
}

Suspects local_suspects(const StepRecord& step, const Update& update) {
  Suspects suspects;
  auto loss = update.losses.begin();
  for (const MicroBatch& part : step.micro_batches) {
    if (part.empty()) {
      continue;
    }
    find_bad_values(part, suspects.with_bad_values);
    if (!std::isfinite((loss++)->mean.item<double>())) {
      suspects.in_bad_batches.insert(part.indices.begin(), part.indices.end());
    }
    suspects.in_the_step.insert(part.indices.begin(), part.indices.end());
  }
  return suspects;
}

}  // namespace

std::string explain_non_finite(const StepRecord& step, const Update& update, const Group& group) {
  const Suspects own = local_suspects(step, update);
  const std::vector<Json> all =
      group.all_gather(Json::array({own.with_bad_values, own.in_bad_batches, own.in_the_step}));
  constexpr std::array kEvidence = {"the data has a NaN or an infinity in",
                                    "it came from the batch of", "the step had"};
  std::string culprits;
  for (std::size_t level = 0; level < kEvidence.size() && culprits.empty(); ++level) {
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      const auto samples = all[rank][level].get<std::vector<std::int64_t>>();
      if (!samples.empty()) {
        culprits += fmt::format("{} sample{} {}{} on rank {}",
                                culprits.empty() ? kEvidence.at(level) : ", and",
                                samples.size() == 1 ? "" : "s",
                                fmt::join(samples | std::views::take(kMaxListedSamples), ", "),
                                samples.size() > kMaxListedSamples ? ", ..." : "", rank);
      }
    }
  }
  const UpdateResult result = update.result();
  return fmt::format("step {}: the {}{} is not finite; {}", step.step,
                     std::isfinite(result.weighted_loss) ? "gradient" : "loss",
                     update.optimizer == "optimizer" ? "" : " for " + update.optimizer, culprits);
}

}  // namespace trainer::core
