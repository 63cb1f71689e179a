#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace vision {

constexpr std::int64_t kMaxIdxBytes = std::int64_t{16} << 30U;
constexpr std::size_t kMaxIdxDimensions = 4;

/// An array of unsigned bytes in MNIST's format.
struct IdxFile {
  std::vector<std::int64_t> shape;
  std::vector<std::uint8_t> values;
};

/// The number of dimensions, or 0 if the file is not IDX. It reads only the first bytes.
std::size_t idx_dimensions(const std::filesystem::path& path);

/// Reads a file, gzipped or not. Throws, naming it, if it is not whole.
IdxFile read_idx(const std::filesystem::path& path);

}  // namespace vision
