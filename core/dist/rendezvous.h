#pragma once

#include <cstdint>

#include "core/base/file.h"

namespace trainer::core {

/// Where ranks find each other. The socket is bound before they start, so no other program can
/// take the port in between.
struct Rendezvous {
  Descriptor listener;
  std::uint16_t port = 0;
};

/// On a free port of the loopback interface.
Rendezvous open_rendezvous();

}  // namespace trainer::core
