#pragma once

#include <trainer/context.h>

#include "../common/warnings.h"
#include "image_file.h"

namespace vision {

/// What a dataset does about images that cannot be read: `on_bad_image`.
class BadImages {
 public:
  /// It stops at the first.
  BadImages() = default;
  BadImages(const std::string& policy, const trainer::Context& context)
      : skips_(policy == "skip"), skipped_(context), doubts_(context) {}

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("on_bad_image", &Options::on_bad_image,
               "Whether an unreadable image is left out with a warning, or stops the run.")
        .choices({"skip", "stop"});
  }

  /// Throws, or warns once. Any thread may call it.
  void report(const BadImage& problem) const {
    if (!skips_ || !skipped_) {
      throw problem;
    }
    skipped_->warn(std::string(problem.what()) + "; it is skipped");
  }

  /// Warns once of an image that is used all the same.
  void warn(const std::string& message) const {
    if (doubts_) {
      doubts_->warn(message);
    }
  }

 private:
  bool skips_ = false;
  /// Each has its own limit, so that many doubts do not hide a damaged file.
  std::optional<common::FileWarnings> skipped_;
  std::optional<common::FileWarnings> doubts_;
};

}  // namespace vision
