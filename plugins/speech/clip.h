#pragma once

#include <trainer/context.h>

#include <mutex>
#include <set>
#include <vector>

#include "../common/files.h"
#include "../common/fingerprint.h"
#include "../common/warnings.h"
#include "audio_file.h"

namespace speech {

class BadClips;

/// One audio file, seen at a dataset's sample rate.
class Clip {
 public:
  Clip(const fs::path& path, int64_t rate) : path_(path), rate_(rate) {}

  /// Reads the header, and with `preload` all samples. Returns AudioReader::flaw, or throws
  /// BadAudio.
  std::string open(bool preload);

  const std::string& path() const { return path_; }
  /// 0 unless it has been opened.
  int64_t length() const { return length_; }
  /// [channels, count], with zeros past the clip's end. Throws BadAudio. Any thread may call it.
  /// Far into an Ogg file, `start` is met only roughly, unless `exactly`.
  at::Tensor read(int64_t start, int64_t count, const BadClips& bad_clips,
                  bool exactly = false) const;
  /// Adds its name and its length.
  void describe(common::Fingerprint& fingerprint) const;

 private:
  std::string path_;  // a fs::path takes several times the memory, and lists can have millions
  int64_t rate_;
  int64_t length_ = 0;
  at::Tensor loaded_;
};

/// What a dataset does about clips that cannot be read: `on_bad_clip`.
class BadClips {
 public:
  BadClips(const std::string& policy, const trainer::Context& context)
      : skips_(policy == "skip"), context_(context), warnings_(context) {}

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("on_bad_clip", &Options::on_bad_clip,
               "Whether an empty or unreadable clip is left out with a warning, or stops the run.")
        .choices({"skip", "stop"});
  }

  /// Opens the clips on several threads, and throws or warns if some are bad.
  void open_all(std::vector<Clip>& clips, bool preload, int64_t threads) const;
  /// For a fault that only decoding shows. It throws, or warns once. Any thread may call it.
  void report(const Clip& clip, const BadAudio& problem) const;
  /// The same for a clip of which a part is used.
  void report_flaw(const Clip& clip, const std::string& flaw) const;
  /// How many of these clips `report` has been given.
  int64_t count_reported(const std::vector<Clip>& clips) const;

 private:
  bool skips_;
  trainer::Context context_;
  common::FileWarnings warnings_;
  mutable std::mutex mutex_;
  mutable std::set<const Clip*> reported_;
  /// The clips whose flaws were reported when they were opened.
  mutable std::set<std::string> flawed_;
};

}  // namespace speech
