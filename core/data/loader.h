#pragma once

#include <trainer/dataset.h>

#include <string>
#include <vector>

#include "core/data/prefetcher.h"
#include "core/data/sampler.h"

namespace trainer::core {

/// One rank's part of a global batch.
struct MicroBatch {
  Batch batch;
  std::vector<std::int64_t> indices;
  /// The samples of all ranks together.
  std::int64_t global_size = 0;
  /// The samples for each row of `batch`. Under 1, the rows were filled up: see Source::fills_rows.
  double presence = 1;

  bool empty() const { return indices.empty(); }
};

/// A dataset, and how this rank reads it.
struct Source {
  const Dataset* dataset = nullptr;
  std::string label;
  Sampler sampler;
  Stream stream = Stream::kTrainSample;
  int rank = 0;
  int world_size = 1;
  std::int64_t workers = 0;
  bool pin_memory = false;
  at::Device device = at::kCPU;
  /// For SyncBatchNorm, in which every rank must take part, and LibTorch refuses a single row: a
  /// lone sample comes twice, and an empty share gets two rows that count for nothing.
  bool fills_rows = false;
  /// Passes over the dataset's ServesBatches.
  bool by_sample = false;

  /// The batch at `offset` of an epoch, on the CPU. Any thread may call it.
  MicroBatch read(std::int64_t epoch, std::int64_t offset) const;
};

/// The batches of one epoch from `offset` on, in order and on the source's device.
class Loader {
 public:
  Loader(const Source& source, std::int64_t epoch, std::int64_t offset);

  std::int64_t remaining() const { return remaining_; }
  MicroBatch next();

 private:
  const Source* source_;
  std::int64_t remaining_;
  Prefetcher<MicroBatch> prefetcher_;
};

}  // namespace trainer::core
