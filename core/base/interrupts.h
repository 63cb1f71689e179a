#pragma once

#include <atomic>

namespace trainer::core {

/// How the outside asks a Session to stop or to save. A signal handler or any thread may set these.
struct Interrupts {
  /// Any number but 0, usually that of a signal, asks to save and stop.
  std::atomic<int> stop = 0;
  std::atomic<bool> save = false;
};

}  // namespace trainer::core
