#pragma once

#include <map>
#include <string>

#include "core/base/file.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// A picture or a sound that a component has logged.
struct LoggedMedia {
  std::int64_t step = 0;
  bool is_audio = false;
  /// Where its PNG or WAV data is.
  fs::path file;
  std::size_t offset = 0;
  std::size_t size = 0;

  std::string bytes() const;
};

/// The latest of each name, from the run's TensorBoard files, which may still be growing.
std::map<std::string, LoggedMedia> find_logged_media(const fs::path& run_folder);

}  // namespace trainer::cli
