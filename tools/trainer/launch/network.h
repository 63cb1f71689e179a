#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "core/base/file.h"
#include "tools/common/names.h"

namespace trainer::cli {

constexpr const char* kLoopback = "127.0.0.1";

struct Address {
  std::string host = kLoopback;
  std::uint16_t port = 0;

  /// Reads "host:port" or "[v6]:port".
  static std::optional<Address> parse(std::string_view text);
  std::string to_string() const;
};

/// Listens on the host's own interface, and fills in a port of 0. A name that stands for no
/// interface here, as behind a NAT, takes all of them; a loopback address never does. It waits up
/// to `patience` for a port that is in use.
Descriptor listen_on(Address& address, std::chrono::seconds patience = {});

/// Whether something there takes a connection within a second.
bool is_listening(const Address& address);

/// An address of this machine that other machines can reach: that of GLOO_SOCKET_IFNAME, else the
/// one that leads to `peer`, else that of the host's name, else the first that is no loopback.
std::string outward_host(const std::string& peer = {});

/// Equal for processes on one running kernel.
std::string machine_id();
/// Equal for processes that may use the same cores of the same machine.
std::string cores_id();
/// Equal for processes that share a loopback interface.
std::string network_id();

}  // namespace trainer::cli
