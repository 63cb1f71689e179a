#include "length_check.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>

namespace speech {
namespace {

/// Writers pad files, and some count their header into a size.
constexpr int64_t kPaddingBytes = 1024;

/// The bytes of one uncompressed sample, or 0.
int64_t sample_bytes(int format) {
  switch (format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW: return 1;
    case SF_FORMAT_PCM_16: return 2;
    case SF_FORMAT_PCM_24: return 3;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT: return 4;
    case SF_FORMAT_DOUBLE: return 8;
    default: return 0;
  }
}

int64_t size_of(int descriptor) {
  struct stat facts{};
  return ::fstat(descriptor, &facts) == 0 ? facts.st_size : 0;
}

/// Up to `count` bytes, without moving the decoder.
std::string bytes_at(int descriptor, int64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  const ssize_t got = ::pread(descriptor, bytes.data(), count, std::max<int64_t>(offset, 0));
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  return bytes;
}

bool has_any(std::string_view text, std::initializer_list<const char*> parts) {
  return std::ranges::any_of(
      parts, [&](const char* part) { return text.find(part) != std::string_view::npos; });
}

/// The number that follows the first `label` in the same line, if there is one.
std::optional<int64_t> number_after(std::string_view text, std::string_view label) {
  const std::size_t at = text.find(label);
  const std::string_view rest = at == std::string_view::npos ? "" : text.substr(at + label.size());
  const std::size_t first = rest.find_first_not_of(" :");
  int64_t number = 0;
  return first != std::string_view::npos &&
                 std::from_chars(rest.data() + first, rest.data() + rest.size(), number).ec ==
                     std::errc()
             ? std::optional(number)
             : std::nullopt;
}

bool ends_with_tag(int descriptor) {
  constexpr int64_t kEnding = 160;
  return has_any(bytes_at(descriptor, size_of(descriptor) - kEnding, kEnding),
                 {"TAG", "LYRICS", "3DI"});
}

/// Some writers fill a file up to a whole number of blocks.
bool is_padded_from(int descriptor, int64_t offset) {
  constexpr int64_t kLargestBlock = 65536;
  return size_of(descriptor) - offset <= kLargestBlock &&
         bytes_at(descriptor, offset, kLargestBlock).find_first_not_of('\0') == std::string::npos;
}

/// Whether what follows an uncompressed file's samples is neither a chunk, a tag nor padding.
bool has_more_samples(const SF_INFO& info, int descriptor) {
  const int64_t size = info.frames * info.channels * sample_bytes(info.format);
  const int64_t file_size = size_of(descriptor);
  if (size == 0 || size + kPaddingBytes >= file_size) {
    return false;
  }
  // Opening leaves the file at its first sample.
  const int64_t end = ::lseek(descriptor, 0, SEEK_CUR) + size;
  const std::string next = bytes_at(descriptor, end + (size % 2), 4);
  const bool is_chunk = std::ranges::all_of(next, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == ' ' || letter == '_';
  });
  return end + kPaddingBytes < file_size && !next.starts_with("ID3") &&
         (!is_chunk || has_any(next, {"RIFF", "RF64", "FORM", "caff"})) &&
         !is_padded_from(descriptor, end);
}

/// libsndfile tells of a wrong size only in its log, as in "data : 64000 (should be 16000)".
Length by_logged_size(std::string_view log, std::string_view label, bool may_be_longer) {
  // Programs that write to a pipe claim about the largest size there is.
  constexpr int64_t kUnknownSize = 0x7F000000;
  std::string_view line = log.substr(std::min(log.find(label), log.size()));
  line = line.substr(0, line.find('\n', 1));
  const auto claimed = number_after(line, label);
  const auto real = number_after(line, "(should be");
  if (!claimed || !real || (*claimed >= kUnknownSize && *real < kUnknownSize / 8)) {
    return Length::kAsStated;
  }
  if (*claimed > *real + (kPaddingBytes / 16)) {
    return Length::kShorter;
  }
  return may_be_longer && *real > *claimed + kPaddingBytes ? Length::kLonger : Length::kAsStated;
}

}  // namespace

Length length_at_start(SNDFILE* sound, const SF_INFO& info, int descriptor) {
  const int container = info.format & SF_FORMAT_TYPEMASK;
  if (container == SF_FORMAT_FLAC || container == SF_FORMAT_MPEG) {
    return Length::kAsStated;  // Only decoding shows it.
  }
  if (has_more_samples(info, descriptor)) {
    return Length::kLonger;
  }
  std::array<char, 4096> text{};
  sf_command(sound, SFC_GET_LOG_INFO, text.data(), text.size());
  const std::string_view log = text.data();
  switch (container) {
    case SF_FORMAT_AIFF: return by_logged_size(log, "\n SSND", false);
    case SF_FORMAT_AU: return by_logged_size(log, "Data Size", false);
    case SF_FORMAT_RF64: return by_logged_size(log, "Riff size", false);
    case SF_FORMAT_W64: return by_logged_size(log, "\nriff", true);
    case SF_FORMAT_NIST: {
      const int64_t stated =
          number_after(bytes_at(descriptor, 0, 1024), "sample_count -i").value_or(info.frames);
      const Length other = stated > info.frames ? Length::kShorter : Length::kLonger;
      return std::abs(stated - info.frames) > kPaddingBytes ? other : Length::kAsStated;
    }
    case SF_FORMAT_OGG:
      if (has_any(log, {"lacks an end-of-stream bit"})) {
        return Length::kShorter;
      }
      return has_any(log, {"Junk after the last page"}) && !ends_with_tag(descriptor)
                 ? Length::kLonger
                 : Length::kAsStated;
    default: return by_logged_size(log, "\ndata", false);
  }
}

bool goes_on_past_end(const SF_INFO& info, int descriptor) {
  const int container = info.format & SF_FORMAT_TYPEMASK;
  if (container != SF_FORMAT_FLAC && container != SF_FORMAT_MPEG && container != SF_FORMAT_OGG) {
    return false;
  }
  // A tag can hold a picture.
  const int64_t size = size_of(descriptor);
  const int64_t unread = size - ::lseek(descriptor, 0, SEEK_CUR);
  return unread > 2 * kPaddingBytes &&
         (unread > std::max(16 * kPaddingBytes, size / 10) || !ends_with_tag(descriptor));
}

}  // namespace speech
