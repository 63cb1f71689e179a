#pragma once

#include <trainer/context.h>

#include <mutex>
#include <set>
#include <string>

namespace common {

/// Warnings about single files, each given once. Any thread may use it.
class FileWarnings {
 public:
  explicit FileWarnings(const trainer::Context& context) : context_(context) {}

  void warn(const std::string& message) const {
    // A dataset that has vanished must not fill the disk with a line for each of its files.
    constexpr std::size_t kMostWarnings = 1000;
    const std::scoped_lock lock(mutex_);
    if (given_.size() < kMostWarnings && given_.insert(message).second) {
      context_.warn(given_.size() < kMostWarnings ? message
                                                  : message + "\nfurther such files are not named");
    }
  }

 private:
  trainer::Context context_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> given_;
};

}  // namespace common
