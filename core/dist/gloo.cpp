#include "core/dist/gloo.h"

#include <c10/util/ScopeExit.h>

#include <iostream>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace trainer::core {

c10::intrusive_ptr<c10d::ProcessGroup> connect_gloo(int rank, int world_size,
                                                    Rendezvous rendezvous) {
  // The launcher watches for stuck ranks and can name them, and preparing data may take hours.
  constexpr std::chrono::milliseconds kNoTimeout = std::chrono::days(20);
  constexpr const char* kLoopback = "127.0.0.1";

  c10d::TCPStoreOptions store_options;
  store_options.port = rendezvous.port;
  store_options.isServer = rank == 0;
  store_options.waitWorkers = false;
  if (rank == 0) {
    store_options.masterListenFd = rendezvous.listener.release();
  }
  auto store = c10::make_intrusive<c10d::TCPStore>(kLoopback, store_options);

  auto options = c10d::ProcessGroupGloo::Options::create(kNoTimeout);
  options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(kLoopback));
  // Gloo announces each connection on standard output, and has no switch for it.
  std::cout.setstate(std::ios::failbit);
  const auto unmute = c10::make_scope_exit([] { std::cout.clear(); });
  const c10::intrusive_ptr<c10d::Backend> backend =
      c10::make_intrusive<c10d::ProcessGroupGloo>(store, rank, world_size, options);

  auto group = c10::make_intrusive<c10d::ProcessGroup>(store, rank, world_size);
  for (const c10::DeviceType device : {c10::DeviceType::CPU, c10::DeviceType::CUDA}) {
    group->setBackend(device, c10d::ProcessGroup::BackendType::GLOO, backend);
  }
  group->setDefaultBackend(c10d::ProcessGroup::BackendType::GLOO);
  return group;
}

}  // namespace trainer::core
