#pragma once

#include <crc32c/crc32c.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "file_type.h"

namespace common {

/// Builds the text of trainer::HasFingerprint. Checkpoints store it, so a change to what goes into
/// it makes every resumed run believe that its data has changed.
class Fingerprint {
 public:
  Fingerprint& add(std::string_view bytes) { return add(bytes.data(), bytes.size()).add("", 1); }
  Fingerprint& add(const void* data, std::size_t size) {
    crc_ = size == 0 ? crc_ : crc32c::Extend(crc_, static_cast<const std::uint8_t*>(data), size);
    return *this;
  }

  /// Adds the sizes and the first bytes of evenly spaced files. Looking at every file of a large
  /// set would take minutes on a cluster's file system.
  Fingerprint& add_files(std::size_t count,
                         const std::function<std::string(std::size_t)>& path_of) {
    constexpr std::size_t kMostSized = 10'000;
    constexpr std::size_t kMostRead = 256;
    constexpr std::size_t kBytesRead = 65536;
    for (std::size_t at = 0; at < count; at += 1 + ((count - 1) / kMostSized)) {
      std::error_code ignored;
      add(std::to_string(std::filesystem::file_size(path_of(at), ignored)));
    }
    for (std::size_t at = 0; at < count; at += 1 + ((count - 1) / kMostRead)) {
      std::error_code ignored;
      const std::string path = path_of(at);
      add(std::filesystem::is_regular_file(path, ignored) ? start_of(path, kBytesRead) : "");
    }
    return *this;
  }

  std::string text() const { return std::to_string(crc_); }

 private:
  std::uint32_t crc_ = 0;
};

}  // namespace common
