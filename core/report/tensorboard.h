#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/base/file.h"
#include "core/report/media.h"

namespace trainer::core {

/// A new TensorBoard event file. Every call is written at once.
class EventFile {
 public:
  /// A TensorBoard that is already running forgets what it has seen after `last_kept_step`.
  EventFile(const fs::path& folder, std::int64_t last_kept_step);

  void add_scalars(std::int64_t step, std::string_view prefix,
                   const std::map<std::string, double>& values);
  void add_image(std::int64_t step, std::string_view tag, const Png& image);
  void add_audio(std::int64_t step, std::string_view tag, const Wav& audio);

 private:
  void write_event(std::int64_t step, const std::string& content);

  File file_;
};

}  // namespace trainer::core
