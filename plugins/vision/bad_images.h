#pragma once

#include <trainer/context.h>

#include <mutex>
#include <set>

#include "image_file.h"

namespace vision {

/// What a dataset does about images that cannot be read: `on_bad_image`.
class BadImages {
 public:
  /// It stops at the first.
  BadImages() = default;
  BadImages(const std::string& policy, const trainer::Context& context)
      : warns_(policy == "skip" ? std::optional(context) : std::nullopt) {}

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("on_bad_image", &Options::on_bad_image,
               "Whether an unreadable image is left out with a warning, or stops the run.")
        .choices({"skip", "stop"});
  }

  /// Throws, or warns once. Any thread may call it.
  void report(const BadImage& problem) const {
    if (!warns_) {
      throw problem;
    }
    const std::scoped_lock lock(mutex_);
    if (reported_.insert(problem.what()).second) {
      warns_.value().warn(std::string(problem.what()) + "; it is skipped");
    }
  }

 private:
  std::optional<trainer::Context> warns_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> reported_;
};

}  // namespace vision
