#pragma once

// Says what a file is when it is not what a reader expects, so that the error names the cause.

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace common {

/// The first bytes of a file: fewer if it is shorter, and none if it cannot be read.
inline std::string start_of(const std::filesystem::path& file, std::size_t size) {
  std::string start(size, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(start.data(), std::ssize(start));
  start.resize(static_cast<std::size_t>(stream.gcount()));
  return start;
}

/// Completes "it is ..." for a file that starts so, with the remedy. It is empty for other files.
inline std::string known_file_type(std::string_view start) {
  using namespace std::string_view_literals;
  struct Type {
    std::string_view magic;
    const char* description;
    std::size_t offset = 0;
  };
  constexpr auto kTypes = std::to_array<Type>({
      {.magic = "version https://git-lfs",
       .description = "only a Git LFS pointer; fetch the file with git lfs pull"},
      {.magic = "\x1F\x8B\x08", .description = "compressed with gzip; unpack it"},
      {.magic = "\x28\xB5\x2F\xFD", .description = "compressed with Zstandard; unpack it"},
      {.magic = "\xFD\x37zXZ", .description = "compressed with xz; unpack it"},
      {.magic = "1AY&SY", .description = "compressed with bzip2; unpack it", .offset = 4},
      {.magic = "PK\x03\x04",
       .description = "a zip archive, as .npz and .pt files are too; save its content by itself"},
      {.magic = "ustar\0"sv, .description = "a tar archive; unpack it", .offset = 257},
      {.magic = "ustar  \0"sv, .description = "a tar archive; unpack it", .offset = 257},
      {.magic = "PAR1\x15", .description = "a Parquet table"},
      {.magic = "ARROW1\0"sv, .description = "an Arrow table"},
      {.magic = "\x89HDF", .description = "an HDF5 file"},
      {.magic = "\x80\x04\x95", .description = "a Python pickle"},
      {.magic = "\x80\x05\x95", .description = "a Python pickle"},
      {.magic = "\x80\x02\x8A\x0A", .description = "a file from torch.save"},
      {.magic = "\0\0\0\0{\""sv, .description = "a safetensors file", .offset = 4},
      {.magic = "MMIDIDX", .description = "the index of a Megatron dataset, and not its tokens"},
      {.magic = "LITPKDS", .description = "a packed dataset of LitGPT"},
      {.magic = "%PDF-", .description = "a PDF document"},
      {.magic = "\x89PNG", .description = "a PNG image"},
      {.magic = "GIF89a", .description = "a GIF image"},
      {.magic = "GIF87a", .description = "a GIF image"},
      {.magic = "ftypheic", .description = "a HEIC image; convert it to JPEG or PNG", .offset = 4},
      {.magic = "ftypavif", .description = "an AVIF image; convert it to JPEG or PNG", .offset = 4},
      {.magic = "ftyp",
       .description = "an MP4 or M4A recording; convert it to WAV or FLAC",
       .offset = 4},
  });
  const auto* type = std::ranges::find_if(kTypes, [&](const Type& candidate) {
    return start.substr(std::min(candidate.offset, start.size())).starts_with(candidate.magic);
  });
  return type == kTypes.end() ? "" : type->description;
}

inline bool is_web_page(std::string_view start) {
  return start.starts_with("<!DOCTYPE html") || start.starts_with("<!doctype html") ||
         start.starts_with("<html");
}

/// "; it is ..." for the content of a file that a reader has failed on, or nothing.
inline std::string real_type_in(std::string_view start) {
  const std::string type =
      is_web_page(start) ? "a web page, as a failed download leaves" : known_file_type(start);
  return type.empty() ? "" : "; it is " + type;
}

inline std::string real_type_of(const std::filesystem::path& file) {
  return real_type_in(start_of(file, 512));
}

}  // namespace common
