#pragma once

#include <algorithm>
#include <list>
#include <mutex>

#include "../input_file.h"

namespace data {

/// Keeps the latest files open, of more than a process may hold. Any thread may use it.
class OpenFiles {
 public:
  /// `path` must outlive this object.
  std::shared_ptr<const InputFile> get(const fs::path& path) const {
    constexpr std::size_t kMostOpen = 64;
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(open_, &path, &Entry::first);
    if (found != open_.end()) {
      open_.splice(open_.begin(), open_, found);
    } else {
      open_.emplace_front(&path, std::make_shared<const InputFile>(path));
      open_.resize(std::min(open_.size(), kMostOpen));
    }
    return open_.front().second;
  }

 private:
  using Entry = std::pair<const fs::path*, std::shared_ptr<const InputFile>>;

  mutable std::mutex mutex_;
  mutable std::list<Entry> open_;
};

}  // namespace data
