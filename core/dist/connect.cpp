#include "core/dist/connect.h"

#include <dlfcn.h>

#include <iostream>
#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "core/base/error.h"
#include "core/base/status.h"
#include "core/dist/backend_choice.h"
#include "core/dist/gloo.h"
#include "core/dist/shared_memory.h"

namespace trainer::core {
namespace {

using StoreHandle = c10::intrusive_ptr<c10d::Store>;
using BackendHandle = c10::intrusive_ptr<c10d::Backend>;
using BackendType = c10d::ProcessGroup::BackendType;

/// MPI can be started once in a process.
BackendHandle& mpi_backend() {
  static BackendHandle backend;
  return backend;
}

BackendHandle load_backend(const std::string& name, const BackendRequest& request) {
  // Global, since Open MPI's own modules look for its symbols there.
  void* module = ::dlopen(backend_file(name).c_str(), RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
  void* entry = module == nullptr ? nullptr : ::dlsym(module, "trainer_make_backend");
  if (entry == nullptr) {
    fail("the {} backend cannot be loaded: {}\ninstall what it lacks, or use -d gloo", name,
         ::dlerror());
  }
  BackendHandle backend;
  reinterpret_cast<decltype(&trainer_make_backend)>(entry)(request, backend);
  return backend;
}

void share_address_through_mpi(Rendezvous& rendezvous) {
  std::string text = rendezvous.meeting().address.to_string();
  text.resize(256);
  std::vector tensors = {at::from_blob(text.data(), {std::ssize(text)}, at::kByte)};
  mpi_backend()->broadcast(tensors)->wait();
  rendezvous.set_address(Address::parse(text.substr(0, text.find('\0'))).value());
}

StoreHandle open_store(const Address& address, int listener) {
  c10d::TCPStoreOptions options;
  options.port = address.port;
  options.waitWorkers = false;
  options.timeout = std::chrono::seconds(10);
  options.isServer = listener >= 0;
  if (options.isServer) {
    options.masterListenFd = listener;
  }
  return c10::make_intrusive<c10d::TCPStore>(address.host, options);
}

/// torchrun's store outlives restarts, with all its keys. Each rank asks with a word that is new,
/// and rank 0 answers with a prefix that is new, so nothing from an earlier attempt is taken.
StoreHandle with_fresh_keys(const Membership& member, const StoreHandle& store) {
  std::random_device entropy;
  std::string word = fmt::format("trainer/{:x}{:x}", entropy(), entropy());
  const auto question = [](int rank) { return fmt::format("trainer/question/{}", rank); };
  if (member.rank != 0) {
    store->set(question(member.rank), word);
    word = store->get_to_str(word);
    store->add(word + "/answered", 1);
  }
  while (member.rank == 0 && store->add(word + "/answered", 0) < member.world_size - 1) {
    for (int rank = 1; rank < member.world_size; ++rank) {
      store->set(store->get_to_str(question(rank)), word);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return c10::make_intrusive<c10d::PrefixStore>(word, store);
}

/// Waits for rank 0, which may start later, or may still be that of an attempt that is ending.
StoreHandle join_store(int rank, Rendezvous& rendezvous) {
  const Meeting& meeting = rendezvous.meeting();
  if (rank == 0) {
    return open_store(meeting.address, rendezvous.release_listener());
  }
  auto notice_at = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const auto address = rendezvous.address();
    std::string obstacle = "rank 0 is not at " + (meeting.file.empty() ? meeting.address.to_string()
                                                                       : meeting.file.string());
    try {
      if (address && is_listening(*address)) {
        auto store = open_store(*address, -1);
        if (meeting.via == Meeting::Via::kTorchrun ||
            store->add(fmt::format("joined/{}", rank), 1) == 1) {
          return store;
        }
        obstacle = fmt::format("the run at {} has a rank {} already", address->to_string(), rank);
      }
    } catch (const c10::DistError&) {
      obstacle = "what answers at that address is not rank 0";
    }
    if (std::chrono::steady_clock::now() > notice_at) {
      std::cerr << fmt::format("rank {} is waiting: {}\n", rank, obstacle);
      notice_at += std::chrono::minutes(5);
    }
  }
}

/// Checks that all ranks plan the same run, and returns whether they share a loopback interface.
bool greet(const Membership& member, c10d::Store& store) {
  const std::string plan = fmt::format("{} ranks on {}", member.world_size, member.backend);
  const std::string own = plan + "\n" + network_id();
  store.set(fmt::format("greeting/{}", member.rank), own);
  bool together = true;
  for (int rank = 0; rank < member.world_size; ++rank) {
    const std::string theirs = store.get_to_str(fmt::format("greeting/{}", rank));
    if (!theirs.starts_with(plan + "\n")) {
      own_status().waiting = false;
      fail(
          "it expects {}, and rank {} expects {}\ngive all nodes the same -W, --ranks-per-node and "
          "-d",
          plan, rank, theirs.substr(0, theirs.find('\n')));
    }
    together = together && theirs == own;
  }
  return together;
}

/// Also gives `request` the store through which the ranks have met.
BackendHandle meet_through_gloo(const Membership& member, Rendezvous& rendezvous,
                                BackendRequest& request) {
  own_status().waiting = true;
  if (mpi_backend()) {
    share_address_through_mpi(rendezvous);
  }
  request.store = join_store(member.rank, rendezvous);
  request.store->setTimeout(kNoTimeout);
  if (rendezvous.meeting().via == Meeting::Via::kTorchrun) {
    request.store = with_fresh_keys(member, request.store);
  }
  const bool together = greet(member, *request.store);
  own_status().waiting = false;
  const std::string own_host =
      together ? kLoopback : outward_host(rendezvous.address().value_or(Address{}).host);
  BackendHandle gloo;
  waiting_for_peers([&] { gloo = connect_gloo(request, own_host); });
  if (together && member.backend == "nccl") {
    ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  }
  return gloo;
}

}  // namespace

c10::intrusive_ptr<c10d::ProcessGroup> connect(const Membership& member, Rendezvous& rendezvous) {
  BackendRequest request{.store = c10::make_intrusive<c10d::HashStore>(),
                         .rank = member.rank,
                         .world_size = member.world_size};
  if (rendezvous.meeting().needs_mpi(member.backend)) {
    mpi_backend() = load_backend("mpi", request);
  }
  BackendHandle for_cpu = mpi_backend();
  BackendType type = BackendType::MPI;
  if (member.backend == "shm") {
    for_cpu = connect_shared_memory(request, rendezvous.region());
    type = BackendType::CUSTOM;
  } else if (member.backend != "mpi") {
    for_cpu = meet_through_gloo(member, rendezvous, request);
    type = BackendType::GLOO;
  }

  auto group =
      c10::make_intrusive<c10d::ProcessGroup>(request.store, member.rank, member.world_size);
  group->setBackend(c10::kCPU, type, for_cpu);
  if (member.backend == "nccl") {
    request.store = c10::make_intrusive<c10d::PrefixStore>("nccl", request.store);
    group->setBackend(c10::kCUDA, BackendType::NCCL, load_backend("nccl", request));
  } else {
    group->setBackend(c10::kCUDA, type, for_cpu);
  }
  group->setDefaultBackend(member.backend == "nccl" ? BackendType::NCCL : type);
  return group;
}

void disconnect() {
  if (mpi_backend()) {
    mpi_backend()->shutdown();
  }
}

}  // namespace trainer::core
