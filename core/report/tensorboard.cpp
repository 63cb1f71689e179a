#include "core/report/tensorboard.h"

#include <fcntl.h>

#include <bit>
#include <chrono>

#include "core/checkpoint/manifest.h"

// The field numbers are those of TensorBoard's event.proto and summary.proto. The five messages
// that are needed take less code to encode than a protobuf compiler takes to call.

namespace trainer::core {
namespace {

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  return bytes + static_cast<char>(value);
}

std::string integer(unsigned field, std::int64_t value) {
  return varint(field << 3U) + varint(static_cast<std::uint64_t>(value));
}
std::string real64(unsigned field, double value) { return varint((field << 3U) | 1U) + raw(value); }
std::string real32(unsigned field, double value) {
  return varint((field << 3U) | 5U) + raw(static_cast<float>(value));
}
std::string bytes(unsigned field, std::string_view value) {
  return varint((field << 3U) | 2U) + varint(value.size()) + std::string(value);
}

std::string summary_value(std::string_view tag, const std::string& content) {
  return bytes(1, bytes(1, tag) + content);
}
std::string summary(const std::string& values) { return bytes(5, values); }

std::string with_checksum(const std::string& data) {
  return data + raw<std::uint32_t>(std::rotr(Checksum::of(data).crc, 15) + 0xa282ead8U);
}

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads a folder's files in the order of their names.
fs::path new_file_in(const fs::path& folder) {
  create_folder(folder);
  return folder / fmt::format("events.out.tfevents.{:.6f}.trainer", now());
}

}  // namespace

EventFile::EventFile(const fs::path& folder, std::int64_t last_kept_step)
    : file_(new_file_in(folder), O_WRONLY | O_CREAT | O_EXCL) {
  constexpr std::int64_t kSessionStart = 1;
  write_event(0, bytes(3, "brain.Event:2"));
  write_event(last_kept_step + 1, bytes(7, integer(1, kSessionStart)));
}

void EventFile::write_event(std::int64_t step, const std::string& content) {
  const std::string event = real64(1, now()) + integer(2, step) + content;
  file_.write(with_checksum(raw<std::uint64_t>(event.size())) + with_checksum(event));
}

void EventFile::add_scalars(std::int64_t step, std::string_view prefix,
                            const std::map<std::string, double>& values) {
  std::string all;
  for (const auto& [name, value] : values) {
    all += summary_value(fmt::format("{}/{}", prefix, name), real32(2, value));
  }
  write_event(step, summary(all));
}

void EventFile::add_image(std::int64_t step, std::string_view tag, const Png& image) {
  write_event(step, summary(summary_value(
                        tag, bytes(4, integer(1, image.height) + integer(2, image.width) +
                                          integer(3, image.channels) + bytes(4, image.bytes)))));
}

void EventFile::add_audio(std::int64_t step, std::string_view tag, const Wav& audio) {
  write_event(step, summary(summary_value(
                        tag, bytes(6, real32(1, static_cast<double>(audio.sample_rate)) +
                                          integer(2, audio.channels) + integer(3, audio.frames) +
                                          bytes(4, audio.bytes) + bytes(5, "audio/wav")))));
}

}  // namespace trainer::core
