#pragma once

#include <string>

#include "core/base/interrupts.h"
#include "core/dist/group.h"

namespace trainer::core {

/// Turns a request that reached one rank into a decision of all ranks.
class StopRequests {
 public:
  struct Decision {
    /// The highest Interrupts::stop of any rank.
    int interrupt = 0;
    bool save = false;
    /// Why a component asked to end the run. It is empty if none has.
    std::string reason;
    std::int64_t skipped_samples = 0;
  };

  StopRequests(Interrupts& interrupts, const Group& group)
      : interrupts_(&interrupts), group_(&group) {}

  void request_stop(std::string reason) { reason_ = std::move(reason); }
  /// All ranks must hear of these too, since too many of them stop the run.
  void count_skipped(std::int64_t samples) { skipped_samples_ += samples; }
  bool interrupted() const { return interrupts_->stop != 0; }
  /// Whether this rank has a request that the others have yet to hear.
  bool pending() const {
    return interrupted() || interrupts_->save || !reason_.empty() || skipped_samples_ > 0;
  }

  /// Takes the requests of all ranks. A collective.
  Decision sync();

 private:
  Interrupts* interrupts_;
  const Group* group_;
  std::string reason_;
  std::int64_t skipped_samples_ = 0;
};

}  // namespace trainer::core
