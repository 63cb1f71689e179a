#include "exif.h"

#include <cstddef>

namespace vision {
namespace {

/// 0 past the end.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
  std::size_t number = 0;
  for (std::size_t index = 0; index < size && at + size <= bytes.size(); ++index) {
    number = (number << 8U) |
             static_cast<unsigned char>(bytes[at + (big_endian ? index : size - 1 - index)]);
  }
  return number;
}

}  // namespace

int orientation_in_exif(std::string_view tiff) {
  constexpr std::size_t kOrientationTag = 0x0112;
  constexpr std::size_t kEntryBytes = 12;
  const auto read = [&](std::size_t at, std::size_t size) {
    return number_at(tiff, at, size, tiff.starts_with("MM"));
  };
  const std::size_t directory = read(4, 4);
  for (std::size_t entry = 0; entry < read(directory, 2); ++entry) {
    if (const std::size_t at = directory + 2 + (entry * kEntryBytes);
        read(at, 2) == kOrientationTag) {
      const std::size_t orientation = read(at + 8, 2);
      return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
    }
  }
  return 1;
}

int orientation_in_jpeg(std::string_view file) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  // Each segment before the scan is 0xFF, its kind, and a length that counts itself.
  for (std::size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF' && file[at + 1] != '\xDA';) {
    const std::size_t length = number_at(file, at + 2, 2, /*big_endian=*/true);
    if (const std::string_view content = file.substr(at + 4, length - 2);
        file[at + 1] == '\xE1' && content.starts_with(kExif)) {
      return orientation_in_exif(content.substr(kExif.size()));
    }
    at += file[at + 1] == '\xFF' ? 1 : 2 + length;
  }
  return 1;
}

}  // namespace vision
