#pragma once

#include <cstdint>

#include "core/dist/network.h"
#include "core/dist/shared_region.h"

namespace trainer::core {

/// How ranks find the store through which they connect.
struct Meeting {
  enum class Via : std::uint8_t {
    kAddress,      ///< rank 0 serves it at `address`
    kTorchrun,     ///< torchrun serves it at `address`
    kFile,         ///< rank 0 serves it on a free port, and writes that into `file`
    kMpiBroadcast  ///< likewise, and tells the others through MPI
  };

  Via via = Via::kAddress;
  Address address = {};
  fs::path file = {};

  /// Whether the ranks start MPI, to reduce with this backend or only to find each other.
  bool needs_mpi(const std::string& backend) const {
    return backend == "mpi" || via == Via::kMpiBroadcast;
  }

  /// From a --dist-url.
  static Meeting parse(const std::string& url);
};

/// One attempt's meeting. Where it has rank 0, the socket is bound before the ranks start, so no
/// other program can take the port in between.
class Rendezvous {
 public:
  Rendezvous(Meeting meeting, bool has_rank_zero);
  /// For ranks that this process forks, which need no socket.
  explicit Rendezvous(int ranks) : region_(std::in_place, ranks) {}
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  ~Rendezvous();

  const Meeting& meeting() const { return meeting_; }
  SharedRegion& region() { return region_.value(); }
  /// For rank 0 to serve on; negative if it is not to.
  int release_listener() { return listener_.release(); }
  /// Where the store is. With a file, that is not known until rank 0 has written it.
  std::optional<Address> address() const;
  void set_address(Address address) { meeting_.address = std::move(address); }

 private:
  Meeting meeting_;
  Descriptor listener_;
  std::optional<SharedRegion> region_;
  bool wrote_file_ = false;
};

}  // namespace trainer::core
