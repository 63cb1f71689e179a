#include "core/dist/gloo.h"

#include <c10/util/ScopeExit.h>

#include <iostream>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

namespace trainer::core {

c10::intrusive_ptr<c10d::Backend> connect_gloo(const host::BackendOptions& options,
                                               const std::string& own_host) {
  auto settings = c10d::ProcessGroupGloo::Options::create(host::kNoTimeout);
  settings->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(own_host));
  // Gloo announces each connection on standard output, and has no switch for it.
  std::cout.setstate(std::ios::failbit);
  const auto unmute = c10::make_scope_exit([] { std::cout.clear(); });
  return c10::make_intrusive<c10d::ProcessGroupGloo>(options.store, options.rank,
                                                     options.world_size, settings);
}

}  // namespace trainer::core
