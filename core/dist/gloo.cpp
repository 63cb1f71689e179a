#include "core/dist/gloo.h"

#include <c10/util/ScopeExit.h>

#include <iostream>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

namespace trainer::core {

c10::intrusive_ptr<c10d::Backend> connect_gloo(const BackendRequest& request,
                                               const std::string& own_host) {
  auto options = c10d::ProcessGroupGloo::Options::create(kNoTimeout);
  options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(own_host));
  // Gloo announces each connection on standard output, and has no switch for it.
  std::cout.setstate(std::ios::failbit);
  const auto unmute = c10::make_scope_exit([] { std::cout.clear(); });
  return c10::make_intrusive<c10d::ProcessGroupGloo>(request.store, request.rank,
                                                     request.world_size, options);
}

}  // namespace trainer::core
