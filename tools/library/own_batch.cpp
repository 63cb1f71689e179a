#include "tools/library/own_batch.h"

#include <numeric>

#include "core/base/error.h"

namespace trainer::library {
namespace {

/// -1 if the tensors and texts do not agree on it.
std::int64_t count_rows(const Batch& batch) {
  std::set<std::int64_t> counts;
  for (const auto& entry : batch.tensors()) {
    counts.insert(entry.second.defined() && entry.second.dim() > 0 ? entry.second.size(0) : -1);
  }
  for (const auto& entry : batch.texts()) {
    counts.insert(std::ssize(entry.second));
  }
  return counts.size() == 1 ? *counts.begin() : -1;
}

Batch rows_of(const Batch& batch, std::int64_t first, std::int64_t end) {
  Batch part;
  for (const auto& [name, tensor] : batch.tensors()) {
    part.set(name, tensor.slice(0, first, end));
  }
  for (const auto& [name, texts] : batch.texts()) {
    part.set_text(name, {texts.begin() + first, texts.begin() + end});
  }
  return part;
}

}  // namespace

Batch moved_to(const Batch& batch, at::Device device) {
  Batch moved = batch;
  for (const auto& [name, tensor] : batch.tensors()) {
    // The backward pass cannot keep a tensor that was made in inference mode.
    moved.set(name, tensor.detach().to(device, tensor.scalar_type(), /*non_blocking=*/false,
                                       /*copy=*/tensor.is_inference()));
  }
  return moved;
}

core::BatchStream::Batches as_step(const Batch& batch, const core::RankContext& rank,
                                   const core::TrainState& state) {
  const at::Tensor counts = at::zeros({rank.group.size()}, at::kDouble);
  const std::int64_t rows = count_rows(batch);
  counts[rank.group.rank()] = rows;
  rank.group.all_reduce(counts);
  // All ranks throw together, so that none waits for another.
  if (counts.min().item<double>() < 0) {
    core::fail(
        "the tensors of a batch must all have the samples as their first dimension, and on "
        "rank {} they do not",
        counts.argmin().item<std::int64_t>());
  }
  const core::TrainSettings& settings = rank.settings().trainer.train;
  const std::int64_t parts = settings.accumulation_steps;
  if (counts.sum().item<double>() == 0 ||
      (settings.sync_batch_norm && rank.group.size() > 1 &&
       counts.min().item<double>() < 2.0 * static_cast<double>(parts))) {
    core::fail(
        "the batch has too few samples; a step needs one, and with sync_batch_norm two in "
        "each micro-batch of each rank");
  }

  const Batch moved = moved_to(batch, rank.runtime.device);
  const auto share_end = [&](std::int64_t total, std::int64_t part) {
    return total * part / parts;
  };
  const auto samples = counts.sum().item<std::int64_t>();
  // The schedule counts in the config's batch size, and all steps are of one epoch.
  const std::int64_t planned =
      rank.settings().train_dataset.dataloader.global_batch(rank.group.size());
  core::BatchStream::Batches step{
      .micro_batches = {},
      .after = {.epoch = state.epoch, .offset = state.offset + (parts * planned)},
      .samples = samples};
  for (std::int64_t part = 0; part < parts; ++part) {
    const std::int64_t first = share_end(rows, part);
    const std::int64_t end = share_end(rows, part + 1);
    std::vector<std::int64_t> indices(static_cast<std::size_t>(end - first));
    std::iota(indices.begin(), indices.end(), first);
    step.micro_batches.push_back(
        {.batch = parts == 1 ? moved : rows_of(moved, first, end),
         .indices = indices,
         .rows = end - first,
         .global_size = share_end(samples, part + 1) - share_end(samples, part)});
  }
  return step;
}

}  // namespace trainer::library
