#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

namespace text {

/// Ready-made tokens, as against text: a file with a header of tokens, or named .bin or .u32.
bool holds_tokens(const std::filesystem::path& file);

/// Maps a file of little-endian tokens, of the type that its header gives. Without one, they are
/// uint32 if its name ends in .u32, and else uint16. It throws, naming the cause, for a file that
/// is something else. The result must not be written to.
at::Tensor map_tokens(const std::filesystem::path& file);

/// The same for a file that this plugin wrote, which has no header and needs no check.
at::Tensor map_cached_tokens(const std::filesystem::path& file);

}  // namespace text
