#pragma once

#include <string>

#include "core/base/rank_monitor.h"

namespace trainer::core {

/// The words of the exception being handled, without LibTorch's backtrace.
std::string current_error_text();

/// The backtrace of the exception being handled, if LibTorch recorded one.
std::string current_backtrace();

/// Throws the exception being handled again as an Error that starts with `label`, unless it is an
/// Error already.
[[noreturn]] void rethrow_from(const Label& label);

/// Calls a plugin's code, so that an exception, a crash or a hang in it is blamed on `label`.
template <class Call>
decltype(auto) guarded(const Label& label, const Call& call) {
  const Activity activity(label);
  try {
    return call();
  } catch (...) {
    rethrow_from(label);
  }
}

}  // namespace trainer::core
