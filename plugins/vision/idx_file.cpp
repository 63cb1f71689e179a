#include "idx_file.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "../common/file_type.h"

namespace vision {
namespace {

constexpr std::uint8_t kUnsignedByte = 0x08;
using Word = std::array<std::uint8_t, 4>;

/// zlib passes a file that is not gzipped through as it is.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) {
      refuse("cannot be read: " + std::generic_category().message(errno));
    }
    gzbuffer(file_.get(), 1U << 17U);
  }

  /// Returns false if the file ends first.
  bool fill(std::span<std::uint8_t> target) {
    const int count = gzread(file_.get(), target.data(), static_cast<unsigned>(target.size()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) {
      refuse("cannot be read: " + std::generic_category().message(errno));
    }
    if (status != Z_OK) {
      refuse("is a truncated or damaged gzip file; fetch it again");
    }
    return static_cast<std::size_t>(count) == target.size();
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw std::runtime_error(path_.string() + " " + reason);
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// Two zero bytes, the type, and the number of dimensions.
bool read_magic(Reader& reader, Word& magic) {
  return reader.fill(magic) && magic[0] == 0 && magic[1] == 0 && magic[2] >= kUnsignedByte &&
         magic[3] > 0;
}

}  // namespace

std::size_t idx_dimensions(const std::filesystem::path& path) {
  Reader reader(path);
  Word magic{};
  return read_magic(reader, magic) && magic[2] == kUnsignedByte ? magic[3] : 0;
}

IdxFile read_idx(const std::filesystem::path& path) {
  Reader reader(path);
  Word word{};
  if (!read_magic(reader, word)) {
    const std::string type = common::real_type_of(path);
    // gzip is no obstacle here.
    reader.refuse("is not an IDX file" + (type.find("gzip") == std::string::npos ? type : ""));
  }
  if (word[2] != kUnsignedByte || word[3] > kMaxIdxDimensions) {
    reader.refuse("is not an IDX file of unsigned bytes in at most 4 dimensions");
  }
  IdxFile idx;
  idx.shape.resize(word[3]);
  std::int64_t span = 1;
  for (std::int64_t& size : idx.shape) {
    if (!reader.fill(word)) {
      reader.refuse("is truncated");
    }
    for (const std::uint8_t byte : word) {
      size = (size * 256) + byte;
    }
    if (size > kMaxIdxBytes / span) {
      reader.refuse("claims a size past the limit of 16 GiB");
    }
    span *= std::max<std::int64_t>(size, 1);
  }

  // Memory follows the data that is really there, whatever the header claims.
  constexpr std::size_t kChunk = std::size_t{1} << 20U;
  const auto total = static_cast<std::size_t>(std::ranges::count(idx.shape, 0) > 0 ? 0 : span);
  while (idx.values.size() < total) {
    const std::size_t done = idx.values.size();
    if (done == idx.values.capacity()) {
      idx.values.reserve(std::min(total, std::max(64 * kChunk, 4 * done)));
    }
    idx.values.resize(std::min(total, done + kChunk));
    if (!reader.fill(std::span(idx.values).subspan(done))) {
      reader.refuse("is truncated: its header promises " + std::to_string(total) + " values");
    }
  }
  if (reader.fill(std::span(word).first(1))) {
    reader.refuse("has more data than its header says");
  }
  return idx;
}

}  // namespace vision
