#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace data {

/// A file inside a shard.
struct Member {
  /// What follows the first dot of its name, in lower case: "jpg", or "mask.png".
  std::string extension;
  int64_t offset = 0;
  int64_t size = 0;
  /// That of a label's file, which spares a read for each sample. Otherwise it is empty.
  std::string content = {};
};

/// As in WebDataset, the members that follow each other and differ only in their extension.
struct TarSample {
  std::string key;
  std::vector<Member> members = {};
};

/// The samples of a shard. With a `cache` folder, the file is scanned only if it has changed.
/// Throws BadData, without the file's name.
std::vector<TarSample> index_shard(const std::filesystem::path& file,
                                   const std::filesystem::path& cache);

/// Whether a member of this extension holds a whole number as text.
bool is_label(std::string_view extension);

}  // namespace data
