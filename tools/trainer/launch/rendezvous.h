#pragma once

#include <cstdint>

#include "tools/trainer/launch/network.h"

namespace trainer::cli {

/// How ranks find the store through which they connect.
struct RendezvousConfig {
  enum class Via : std::uint8_t {
    kAddress,   ///< rank 0 serves it at `address`
    kTorchrun,  ///< torchrun serves it at `address`
    kFile,      ///< rank 0 serves it on a free port, and writes that into `file`
    kBroadcast  ///< likewise, and tells the others through the backend `broadcast_with`
  };

  Via via = Via::kAddress;
  Address address = {};
  fs::path file = {};
  std::string broadcast_with = {};

  /// Reads the value of --dist-url.
  static RendezvousConfig parse(const std::string& url);
};

/// Where the ranks of one attempt meet. With `listens`, it binds rank 0's socket before the ranks
/// start, so that no other program can take the port in between. If it `follows_a_job`, it waits a
/// while for that job to give up the port.
class Rendezvous {
 public:
  Rendezvous(RendezvousConfig config, bool listens, bool follows_a_job = false);
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  ~Rendezvous();

  const RendezvousConfig& config() const { return config_; }
  /// The socket on which rank 0 serves the store. It is negative if torchrun serves it.
  int release_listener() { return listener_.release(); }
  /// Where the store is. With a file, that is not known until rank 0 has written it.
  std::optional<Address> address() const;
  void set_address(Address address) { config_.address = std::move(address); }

 private:
  RendezvousConfig config_;
  Descriptor listener_;
  bool wrote_file_ = false;
};

}  // namespace trainer::cli
