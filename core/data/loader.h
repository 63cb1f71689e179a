#pragma once

#include <trainer/dataset.h>

#include <string>
#include <vector>

#include "core/base/rank_monitor.h"
#include "core/data/batch_sampler.h"
#include "core/data/prefetcher.h"

namespace trainer::core {

/// One rank's part of a global batch.
struct MicroBatch {
  Batch batch;
  /// The samples in it, without any padding.
  std::vector<std::int64_t> indices;
  /// The rows of `batch`, with any padding.
  std::int64_t rows = 0;
  /// The samples of all ranks together.
  std::int64_t global_size = 0;
  /// The samples that the dataset marked as skipped. In training they are among `indices`, and
  /// their stand-ins are in `batch`. In validation they are in neither.
  std::vector<std::int64_t> skipped = {};

  bool empty() const { return indices.empty(); }
  /// How much of a sample each row counts for. It is below 1 only with padding.
  double row_weight() const {
    return static_cast<double>(indices.size()) / static_cast<double>(rows);
  }
};

/// A dataset, and how this rank reads it.
struct DataSource {
  const Dataset* dataset = nullptr;
  std::int64_t dataset_size = 0;
  Label label;
  BatchSampler sampler;
  Stream stream = Stream::kTrainSample;
  int rank = 0;
  int world_size = 1;
  std::int64_t workers = 0;
  bool pin_memory = false;
  at::Device device = at::kCPU;
  /// Pads a rank's share to two rows: a lone sample comes twice, and an empty share gets two copies
  /// of another rank's sample.
  bool pad_to_two_rows = false;
  /// Calls `get` for each sample, even if the dataset can serve whole batches.
  bool by_sample = false;
  double max_skipped_share = 1;

  /// The batch at `offset` of an epoch, on the CPU. Any thread may call it.
  MicroBatch read(std::int64_t epoch, std::int64_t offset) const;
};

/// The batches of one epoch from `offset` on, in order and on the source's device.
class DataLoader {
 public:
  DataLoader(const DataSource& source, std::int64_t epoch, std::int64_t offset);

  std::int64_t remaining() const { return remaining_; }
  MicroBatch next();

 private:
  const DataSource* source_;
  std::int64_t remaining_;
  Prefetcher<MicroBatch> prefetcher_;
};

}  // namespace trainer::core
