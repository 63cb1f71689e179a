#pragma once

// Where in a checkpoint each piece of state lies.

#include <fmt/format.h>

#include <string>

namespace trainer::core {

/// For the buffers of ranks other than 0. No table of a config can have this name.
constexpr const char* kBuffersLocation = "buffers";

inline std::string loss_scale_location(const std::string& optimizer) {
  return "loss_scale." + optimizer;
}

/// Rank 0 has a file for each stateful component. Another rank has one only where it differs.
inline std::string state_file(std::string location, int rank) {
  std::erase_if(location, [](char letter) { return letter == '"' || letter == '/'; });
  return rank == 0 ? fmt::format("state/{}.safetensors", location)
                   : fmt::format("state/rank{}/{}.safetensors", rank, location);
}

}  // namespace trainer::core
