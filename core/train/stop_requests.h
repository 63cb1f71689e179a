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
  };

  StopRequests(Interrupts& interrupts, const Group& group)
      : interrupts_(&interrupts), group_(&group) {}

  void request_stop(std::string reason) { reason_ = std::move(reason); }
  bool interrupted() const { return interrupts_->stop != 0; }
  /// Whether this rank has a request that the others have yet to hear.
  bool pending() const { return interrupted() || interrupts_->save || !reason_.empty(); }

  /// Takes the requests of all ranks. A collective.
  Decision sync();

 private:
  Interrupts* interrupts_;
  const Group* group_;
  std::string reason_;
};

}  // namespace trainer::core
