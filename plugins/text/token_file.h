#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

namespace text {

/// Ready-made tokens, as against text.
inline bool holds_tokens(const std::filesystem::path& file) {
  return file.extension() == ".bin" || file.extension() == ".u32";
}

/// Maps a file of little-endian tokens: uint32 if its name ends in .u32, else uint16. The header
/// that llm.c writes is passed over. The result must not be written to.
at::Tensor map_tokens(const std::filesystem::path& file);

}  // namespace text
