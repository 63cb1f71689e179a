#include "tools/trainer/launch/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <thread>
#include <vector>

#include "core/base/text.h"
#include "core/config/expand_path.h"

namespace trainer::cli {
namespace {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  Descriptor open(int type) const {
    return Descriptor(::socket(storage.ss_family, type | SOCK_CLOEXEC, 0));
  }

  Address numeric() {
    std::array<char, NI_MAXHOST> host{};
    std::array<char, NI_MAXSERV> port{"0"};
    ::getnameinfo(get(), size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV);
    return {.host = host.data(), .port = static_cast<std::uint16_t>(std::stoi(port.data()))};
  }
};

bool is_loopback(const std::string& host) {
  in_addr number{};
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && ::inet_pton(AF_INET, host.c_str(), &number) == 1);
}

std::vector<Endpoint> resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  std::vector<Endpoint> endpoints;
  if (::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found) ==
      0) {
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      Endpoint& endpoint = endpoints.emplace_back();
      endpoint.size = entry->ai_addrlen;
      std::memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
    }
    ::freeaddrinfo(found);
  }
  return endpoints;
}

/// The IPv4 addresses of the interfaces that are up, each with its interface's name.
std::vector<std::pair<std::string, std::string>> interfaces() {
  std::vector<std::pair<std::string, std::string>> all;
  ifaddrs* found = nullptr;
  if (::getifaddrs(&found) == 0) {
    for (const ifaddrs* entry = found; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET &&
          (entry->ifa_flags & IFF_UP) != 0) {
        Endpoint endpoint;
        std::memcpy(&endpoint.storage, entry->ifa_addr, sizeof(sockaddr_in));
        all.emplace_back(endpoint.numeric().host, entry->ifa_name);
      }
    }
    ::freeifaddrs(found);
  }
  return all;
}

/// This machine's end of the route to `host`. Connecting a datagram socket sends nothing.
std::optional<std::string> host_toward(const std::string& host) {
  for (Endpoint& endpoint : resolve({.host = host, .port = 1})) {
    const Descriptor socket = endpoint.open(SOCK_DGRAM);
    if (Endpoint own; ::connect(socket.get(), endpoint.get(), endpoint.size) == 0 &&
                      ::getsockname(socket.get(), own.get(), &own.size) == 0 &&
                      !is_loopback(own.numeric().host)) {
      return own.numeric().host;
    }
  }
  return std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) {
    return std::nullopt;
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  Address address{.host = std::string(host)};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, address.port);
  return parsed.ptr == end && address.port != 0 ? std::optional(address) : std::nullopt;
}

std::string Address::to_string() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

Descriptor listen_on(Address& address, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::vector<Endpoint> endpoints = resolve(address);
  if (!is_loopback(address.host)) {
    // Debian gives a machine's own name a loopback address, at which no other machine finds it.
    std::erase_if(endpoints,
                  [](Endpoint endpoint) { return is_loopback(endpoint.numeric().host); });
    endpoints.push_back(resolve({.host = "0.0.0.0", .port = address.port}).at(0));
  }
  for (Endpoint& endpoint : endpoints) {
    Descriptor listener = endpoint.open(SOCK_STREAM);
    const int on = 1;
    ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    bool is_bound = false;
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      is_bound = ::bind(listener.get(), endpoint.get(), endpoint.size) == 0;
      if (is_bound || errno != EADDRINUSE || std::chrono::steady_clock::now() >= deadline) {
        break;
      }
    }
    if (is_bound && ::listen(listener.get(), SOMAXCONN) == 0 &&
        ::getsockname(listener.get(), endpoint.get(), &endpoint.size) == 0) {
      address.port = endpoint.numeric().port;
      return listener;
    }
    if (errno == EADDRINUSE) {
      break;
    }
  }
  fail("cannot listen at {} for the ranks to meet: {}{}", address.to_string(), last_system_error(),
       address.port == 0 ? "" : "\nchoose another port, with --dist-url or MASTER_PORT");
}

bool is_listening(const Address& address) {
  for (Endpoint& endpoint : resolve(address)) {
    const Descriptor socket = endpoint.open(SOCK_STREAM);
    const timeval patience{.tv_sec = 1, .tv_usec = 0};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (::connect(socket.get(), endpoint.get(), endpoint.size) == 0) {
      return true;
    }
  }
  return false;
}

std::string outward_host(const std::string& peer) {
  const auto all = interfaces();
  if (const auto names = split(environment_variable("GLOO_SOCKET_IFNAME").value_or(""), ',');
      !names.empty()) {
    for (const auto& [host, name] : all) {
      if (name == names.front()) {
        return host;
      }
    }
    fail("GLOO_SOCKET_IFNAME names {}, which is not an interface with an IPv4 address here",
         names.front());
  }
  for (const std::string& target : {peer, host_name()}) {
    if (const auto host = target.empty() ? std::nullopt : host_toward(target)) {
      return *host;
    }
  }
  for (const auto& entry : all) {
    if (!is_loopback(entry.first)) {
      return entry.first;
    }
  }
  return kLoopback;
}

std::string machine_id() {
  std::string id;
  return std::ifstream("/proc/sys/kernel/random/boot_id") >> id ? id : host_name();
}

std::string cores_id() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  return machine_id().append(reinterpret_cast<const char*>(&allowed), sizeof allowed);
}

std::string network_id() {
  std::error_code ignored;
  return machine_id() + fs::read_symlink("/proc/self/ns/net", ignored).string();
}

}  // namespace trainer::cli
