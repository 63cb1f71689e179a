#include "tools/trainer/compare/logged_media.h"

#include <array>
#include <fstream>
#include <set>

// The field numbers are those of TensorBoard's event.proto and summary.proto.

namespace trainer::cli {
namespace {

/// The last value of each of a protobuf message's first fields. A damaged one ends early.
class Message {
 public:
  explicit Message(std::string_view bytes) : rest_(bytes) {
    enum : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2 };
    while (!rest_.empty()) {
      const std::uint64_t key = varint();
      const std::uint64_t field = std::min<std::uint64_t>(key >> 3U, integers.size() - 1);
      switch (key & 7U) {
        case kVarint: integers.at(field) = varint(); break;
        case kBytes: parts.at(field) = take(varint()); break;
        case kFixed64: take(8); break;
        default: take(4);
      }
    }
  }

  std::array<std::uint64_t, 8> integers{};
  std::array<std::string_view, 8> parts{};

 private:
  std::string_view take(std::size_t size) {
    const std::string_view part = rest_.substr(0, size);
    rest_.remove_prefix(part.size());
    return part;
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take(1).front());
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) {
        break;
      }
    }
    return value;
  }

  std::string_view rest_;
};

void scan_events(const fs::path& file, std::map<std::string, LoggedMedia>& found) {
  // A record is the event's length and the event, each followed by a checksum.
  constexpr std::size_t kChecksum = 4;
  std::error_code problem;
  const std::size_t size = fs::file_size(file, problem);
  std::ifstream input(file, std::ios::binary);
  std::array<char, 8 + kChecksum> header{};
  std::string record;
  for (std::size_t offset = 0; !problem && input.read(header.data(), header.size());) {
    std::uint64_t length = 0;
    std::memcpy(&length, header.data(), sizeof length);
    offset += header.size();
    if (offset > size || length > size - offset) {
      return;
    }
    record.resize(length + kChecksum);
    if (!input.read(record.data(), std::ssize(record))) {
      return;
    }
    const Message event(std::string_view(record).substr(0, length));
    const Message value(Message(event.parts[5]).parts[1]);
    const bool is_audio = !value.parts[6].empty();
    if (const auto data = Message(value.parts.at(is_audio ? 6 : 4)).parts[4]; !data.empty()) {
      found[std::string(value.parts[1])] = {
          .step = static_cast<std::int64_t>(event.integers[2]),
          .is_audio = is_audio,
          .file = file,
          .offset = offset + static_cast<std::size_t>(data.data() - record.data()),
          .size = data.size()};
    }
    offset += record.size();
  }
}

}  // namespace

std::string LoggedMedia::bytes() const {
  std::ifstream input(file, std::ios::binary);
  std::string data(size, '\0');
  input.seekg(static_cast<std::streamoff>(offset)).read(data.data(), std::ssize(data));
  return input ? data : "";
}

std::map<std::string, LoggedMedia> find_logged_media(const fs::path& run_folder) {
  std::error_code ignored;
  const fs::directory_iterator entries(run_folder / "tensorboard", ignored);
  std::map<std::string, LoggedMedia> found;
  // Their names have the times at which they were started.
  for (const fs::path& file : std::set<fs::path>(begin(entries), end(entries))) {
    if (file.extension() == ".trainer") {
      scan_events(file, found);
    }
  }
  return found;
}

}  // namespace trainer::cli
