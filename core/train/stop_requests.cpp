#include "core/train/stop_requests.h"

namespace trainer::core {

StopRequests::Decision StopRequests::sync() {
  const Json own = {interrupts_->stop.load(), interrupts_->save.exchange(false),
                    std::exchange(reason_, {}), std::exchange(skipped_samples_, 0)};
  Decision decision;
  for (const Json& request : group_->all_gather(own)) {
    decision.interrupt = std::max(decision.interrupt, request[0].get<int>());
    decision.save = decision.save || request[1].get<bool>();
    decision.skipped_samples += request[3].get<std::int64_t>();
    if (decision.reason.empty()) {
      decision.reason = request[2].get<std::string>();
    }
  }
  return decision;
}

}  // namespace trainer::core
