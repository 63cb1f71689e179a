#include "tools/trainer/launch/join_ranks.h"

#include <iostream>
#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "core/plugin/runtime_plugins.h"
#include "core/train/device_setup.h"

namespace trainer::cli {
namespace {

using StoreHandle = c10::intrusive_ptr<c10d::Store>;

/// The backend through which rank 0 tells the others its address, if they need one for that.
host::BackendPlugin* messenger_of(const GroupOptions& member, const RendezvousConfig& config) {
  return member.world_size > 1 && config.via == RendezvousConfig::Via::kBroadcast &&
                 config.broadcast_with != member.backend
             ? &runtime_plugin<host::BackendPlugin>(config.broadcast_with)
             : nullptr;
}

void broadcast_address(c10d::Backend& backend, Rendezvous& rendezvous) {
  std::string text = rendezvous.config().address.to_string();
  text.resize(256);
  std::vector tensors = {at::from_blob(text.data(), {std::ssize(text)}, at::kByte)};
  backend.broadcast(tensors)->wait();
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

/// torchrun's store outlives restarts, with all its keys. Each rank asks with a random word,
/// and rank 0 answers with a random prefix for keys, so nothing from an earlier attempt is taken.
StoreHandle with_fresh_keys(const GroupOptions& member, const StoreHandle& store) {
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
  const RendezvousConfig& config = rendezvous.config();
  if (rank == 0) {
    return open_store(config.address, rendezvous.release_listener());
  }
  auto notice_at = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const auto address = rendezvous.address();
    std::string obstacle = "rank 0 is not at " + (config.file.empty() ? config.address.to_string()
                                                                      : config.file.string());
    try {
      if (address && is_listening(*address)) {
        auto store = open_store(*address, -1);
        if (config.via == RendezvousConfig::Via::kTorchrun ||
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
bool compare_plans(const GroupOptions& member, c10d::Store& store) {
  const std::string plan = fmt::format("{} ranks on {}", member.world_size, member.backend);
  const std::string own = plan + "\n" + network_id();
  store.set(fmt::format("greeting/{}", member.rank), own);
  bool together = true;
  for (int rank = 0; rank < member.world_size; ++rank) {
    const std::string theirs = store.get_to_str(fmt::format("greeting/{}", rank));
    if (!theirs.starts_with(plan + "\n")) {
      member.monitor->set_phase(RankMonitor::Phase::kWaitingForRanks, false);
      fail(
          "it expects {}, and rank {} expects {}\ngive all nodes the same -W, --ranks-per-node and "
          "-d",
          plan, rank, theirs.substr(0, theirs.find('\n')));
    }
    together = together && theirs == own;
  }
  return together;
}

}  // namespace

SharedStore join_ranks(const GroupOptions& member, Rendezvous& rendezvous) {
  c10::intrusive_ptr<c10d::Backend> messenger;
  if (host::BackendPlugin* plugin = messenger_of(member, rendezvous.config())) {
    messenger = plugin->connect({.rank = member.rank, .world_size = member.world_size});
  }
  member.monitor->set_phase(RankMonitor::Phase::kWaitingForRanks, true);
  if (messenger) {
    broadcast_address(*messenger, rendezvous);
  }
  SharedStore shared{.store = join_store(member.rank, rendezvous)};
  shared.store->setTimeout(host::kNoTimeout);
  if (rendezvous.config().via == RendezvousConfig::Via::kTorchrun) {
    shared.store = with_fresh_keys(member, shared.store);
  }
  const bool share_loopback = compare_plans(member, *shared.store);
  member.monitor->set_phase(RankMonitor::Phase::kWaitingForRanks, false);
  if (!share_loopback) {
    shared.own_host = outward_host(rendezvous.address().value_or(Address{}).host);
  }
  return shared;
}

std::string obstacle_to_backend(const GroupOptions& member, c10d::Store& store) {
  if (member.backend != "nccl") {
    return "";
  }
  store.set(fmt::format("gpu/{}", member.rank), device_plugin().uuid(member.gpu.value().index()));
  std::map<std::string, int> users;
  std::string found;
  member.monitor->set_phase(RankMonitor::Phase::kWaitingForRanks, true);
  for (int rank = 0; rank < member.world_size; ++rank) {
    const auto [user, is_new] = users.emplace(store.get_to_str(fmt::format("gpu/{}", rank)), rank);
    if (!is_new && found.empty()) {
      found = fmt::format("NCCL needs a GPU for each rank, and ranks {} and {} share one",
                          user->second, rank);
    }
  }
  member.monitor->set_phase(RankMonitor::Phase::kWaitingForRanks, false);
  return found;
}

void leave_ranks(const GroupOptions& member, const Rendezvous& rendezvous) {
  if (host::BackendPlugin* plugin = messenger_of(member, rendezvous.config())) {
    plugin->disconnect();
  }
}

}  // namespace trainer::cli
