#pragma once

#include <cstdint>
#include <string>

namespace trainer::core {

/// How far a run has come, between two steps. It is the same on all ranks.
struct TrainState {
  std::int64_t step = 0;
  /// The number of epochs that are finished.
  std::int64_t epoch = 0;
  /// The samples of the current epoch that all ranks together have used.
  std::int64_t offset = 0;
  /// The samples that were trained on, which leaves out the skipped ones.
  std::int64_t samples = 0;
  std::int64_t skipped_steps = 0;
  /// The training samples that could not be read: in all, and in the epoch of the latest step.
  std::int64_t skipped_samples = 0;
  std::int64_t skipped_in_epoch = 0;
  /// Whether this step's weights have been validated.
  bool validated = false;
  /// Why a component ended the run. It is empty if none has.
  std::string stop_reason = {};

  bool between_epochs() const { return offset == 0; }
  /// The epoch of the latest step, counted from 1.
  std::int64_t epoch_number() const { return epoch + (between_epochs() ? 0 : 1); }
  void start_next_epoch() {
    ++epoch;
    offset = 0;
  }
};

/// The best validation so far.
struct BestScore {
  std::string monitor;
  bool higher_is_better = false;
  double score = 0;
  std::int64_t step = 0;
  /// Stands for the validation samples that the score lacks. It is empty if there are none.
  std::string skipped = {};
};

}  // namespace trainer::core
