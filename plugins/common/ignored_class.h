#pragma once

#include <cstdint>

namespace common {

/// The target that losses and metrics leave out by default, as PyTorch's ignore_index does.
constexpr int64_t kIgnoredClass = -100;

}  // namespace common
