#include "plugins/runtime/tensorboard/event_file.h"

#include <ATen/core/Tensor.h>
#include <crc32c/crc32c.h>

#include <bit>
#include <chrono>

#include "plugins/runtime/tensorboard/media.h"
#include "sdk/host/error.h"

// The field numbers are those of TensorBoard's event.proto, summary.proto and plugin_data.proto,
// and of protobuf's struct.proto. The few messages that are needed take less code to encode than a
// protobuf compiler takes to call.

namespace trainer::tensorboard {
namespace {

namespace fs = std::filesystem;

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
  return data + raw<std::uint32_t>(std::rotr(crc32c::Crc32c(data), 15) + 0xa282ead8U);
}

std::string as_text(const detail::Value& value) {
  using Is = detail::Value::Is;
  std::vector<std::string> parts;
  parts.reserve(value.items.size());
  for (const detail::Value& item : value.items) {
    parts.push_back((value.is_table() ? item.key + " = " : "") + as_text(item));
  }
  switch (value.is) {
    case Is::kBool: return fmt::to_string(value.boolean);
    case Is::kInteger: return fmt::to_string(value.integer);
    case Is::kReal: return fmt::to_string(value.real);
    case Is::kString: return value.text;
    case Is::kList: return fmt::format("[{}]", fmt::join(parts, ", "));
    case Is::kTable: break;
  }
  return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

/// A google.protobuf.Value. Lists become text, since the view has no type for them.
std::string hyperparameter(const detail::Value& value) {
  using Is = detail::Value::Is;
  switch (value.is) {
    case Is::kBool: return integer(4, value.boolean ? 1 : 0);
    case Is::kInteger: return real64(2, static_cast<double>(value.integer));
    // The view sends numbers as JSON, which has no infinity.
    case Is::kReal:
      return std::isfinite(value.real) ? real64(2, value.real) : bytes(3, as_text(value));
    default: return bytes(3, as_text(value));
  }
}

/// The entries of a SessionStartInfo's map.
std::string hyperparameters(const detail::Value& table, const std::string& prefix) {
  std::string entries;
  for (const detail::Value& item : table.items) {
    entries += item.is_table()
                   ? hyperparameters(item, prefix + item.key + ".")
                   : bytes(1, bytes(1, prefix + item.key) + bytes(2, hyperparameter(item)));
  }
  return entries;
}

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

EventFile::EventFile(const host::SinkOptions& options)
    // TensorBoard reads a folder's files in the order of their names.
    : path_(options.run_folder / "tensorboard" /
            fmt::format("events.out.tfevents.{:.6f}.trainer", now())) {
  for (const fs::path& earlier : EventFile::files()) {
    if (const auto size = options.size_to_keep(earlier); size > 0) {
      fs::resize_file(earlier, size);
    } else {
      fs::remove(earlier);
    }
  }
  fs::create_directories(path_.parent_path());
  file_.reset(std::fopen(path_.c_str(), "wxe"));
  constexpr std::int64_t kSessionStart = 1;
  write_event(0, bytes(3, "brain.Event:2"));
  write_event(options.step + 1, bytes(7, integer(1, kSessionStart)));
  if (options.config != nullptr) {
    const std::string start = hyperparameters(*options.config, "") + real64(5, now());
    const std::string plugin = bytes(1, "hparams") + bytes(2, bytes(3, start));
    // The view takes the settings from the metadata, and wants a tensor beside that: one float.
    const std::string tensor = integer(1, 1) + bytes(2, "") + real32(5, 0);
    write_event(options.step,
                summary(summary_value("_hparams_/session_start_info",
                                      bytes(9, bytes(1, plugin)) + bytes(8, tensor))));
  }
}

std::vector<fs::path> EventFile::files() const {
  std::vector<fs::path> found;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_.parent_path(), ignored)) {
    if (entry.path().extension() == path_.extension()) {
      found.push_back(entry.path());
    }
  }
  return found;
}

void EventFile::write_event(std::int64_t step, const std::string& content) {
  const std::string event = real64(1, now()) + integer(2, step) + content;
  const std::string record = with_checksum(raw<std::uint64_t>(event.size())) + with_checksum(event);
  if (!file_ || std::fwrite(record.data(), record.size(), 1, file_.get()) != 1 ||
      std::fflush(file_.get()) != 0) {
    host::fail("cannot write {}: {}", path_.string(), host::last_system_error());
  }
}

void EventFile::add_metrics(const host::MetricsRow& row) {
  std::string all;
  for (const auto& [name, value] : row.values) {
    all += summary_value(fmt::format("{}/{}", row.phase, name), real32(2, value));
  }
  write_event(row.step, summary(all));
}

void EventFile::add_image(std::int64_t step, std::string_view name, const at::Tensor& image) {
  const std::string message = integer(1, image.size(1)) + integer(2, image.size(2)) +
                              integer(3, image.size(0)) + bytes(4, encode_png(image));
  write_event(step, summary(summary_value(name, bytes(4, message))));
}

void EventFile::add_audio(std::int64_t step, std::string_view name, const at::Tensor& samples,
                          std::int64_t sample_rate) {
  const std::string message = real32(1, static_cast<double>(sample_rate)) +
                              integer(2, samples.size(0)) + integer(3, samples.size(1)) +
                              bytes(4, encode_wav(samples, sample_rate)) + bytes(5, "audio/wav");
  write_event(step, summary(summary_value(name, bytes(6, message))));
}

}  // namespace trainer::tensorboard
