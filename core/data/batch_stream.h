#pragma once

#include <optional>
#include <vector>

#include "core/data/loader.h"

namespace trainer::core {

/// A place in the training data: an epoch, and the samples of it that all ranks have used.
struct DataPosition {
  std::int64_t epoch = 0;
  std::int64_t offset = 0;

  bool operator==(const DataPosition&) const = default;
};

/// The training batches from any position on. It reads ahead while each request starts where the
/// one before it ended, but never into the next epoch.
class BatchStream {
 public:
  struct Batches {
    std::vector<MicroBatch> micro_batches;
    DataPosition after;
    /// The samples of all ranks together.
    std::int64_t samples = 0;
  };

  /// `source` must outlive this object.
  explicit BatchStream(const DataSource& source) : source_(&source) {}

  /// Reads `count` batches, or fewer if the epoch ends before that.
  Batches read(DataPosition from, std::int64_t count);

 private:
  const DataSource* source_;
  std::optional<DataLoader> loader_;
  DataPosition next_;
};

}  // namespace trainer::core
