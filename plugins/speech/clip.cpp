#include "clip.h"

#include <torch/torch.h>

#include <atomic>
#include <future>
#include <numeric>

#include "resampler.h"

namespace speech {

std::string Clip::open(bool preload) {
  AudioReader reader(path_);
  if (preload) {
    loaded_ = resample(reader.read(reader.frames()), reader.rate(), rate_);
  }
  length_ = std::max<int64_t>(
      1, std::llround(static_cast<double>(reader.frames()) * static_cast<double>(rate_) /
                      static_cast<double>(reader.rate())));
  return reader.flaw();
}

void Clip::describe(common::Fingerprint& fingerprint) const {
  fingerprint.add(std::string_view(path_).substr(path_.rfind('/') + 1))
      .add(&length_, sizeof length_);
}

at::Tensor Clip::read(int64_t start, int64_t count, const BadClips& bad_clips, bool exactly) const {
  if (loaded_.defined()) {
    return fit_length(loaded_.slice(1, start), count);
  }
  AudioReader reader(path_);
  // The resampler needs samples on both sides, and a start at which both rates have a sample.
  const int64_t margin = reader.rate() == rate_ ? 0 : rate_ / 10;
  const int64_t meetings_a_second = std::gcd(reader.rate(), rate_);
  const int64_t meetings = std::max<int64_t>(0, start - margin) * meetings_a_second / rate_;
  reader.skip(meetings * (reader.rate() / meetings_a_second), exactly);
  const int64_t skipped = start - (meetings * (rate_ / meetings_a_second));
  const at::Tensor samples = reader.read((skipped + count + margin) * reader.rate() / rate_);
  if (samples.size(1) == 0) {
    throw BadAudio("it is shorter than its header says");
  }
  if (!reader.flaw().empty()) {
    bad_clips.report_flaw(*this, reader.flaw());
  } else if ((reader.frames() * rate_ / reader.rate()) + 1 < length_) {
    bad_clips.report_flaw(*this, "it has become shorter since the run began");
  }
  return fit_length(resample(samples, reader.rate(), rate_).slice(1, skipped), count);
}

void BadClips::open_all(std::vector<Clip>& clips, bool preload, int64_t threads) const {
  constexpr int64_t kMaxThreads = 16;
  std::vector<std::string> problems(clips.size());
  std::vector<std::string> flaws(clips.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(
      static_cast<std::size_t>(std::clamp<int64_t>(threads, 1, kMaxThreads)));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < clips.size(); index = next++) {
        try {
          flaws[index] = clips[index].open(preload);
        } catch (const BadAudio& problem) {
          problems[index] = clips[index].path() + ": " + problem.what();
        }
      }
    });
  }
  for (auto& worker : workers) {
    worker.get();
  }

  for (std::size_t index = 0; index < clips.size(); ++index) {
    if (!flaws[index].empty()) {
      flawed_.insert(clips[index].path());
      (skips_ ? flaws : problems)[index] = clips[index].path() + ": " + flaws[index];
    }
  }
  std::erase(problems, "");
  std::erase(flaws, "");
  TORCH_CHECK(skips_ || problems.empty(), "these clips cannot be used:", common::as_lines(problems),
              "\nremove them, or set on_bad_clip = \"skip\"");
  if (!problems.empty()) {
    common::warn_once(context_, "these clips are skipped:" + common::as_lines(problems));
  }
  if (!flaws.empty()) {
    common::warn_once(context_, "only a part of these clips is used:" + common::as_lines(flaws));
  }
}

void BadClips::report(const Clip& clip, const BadAudio& problem) const {
  TORCH_CHECK(skips_, clip.path(), ": ", problem.what(),
              "\nreplace the file, or set on_bad_clip = \"skip\"");
  warnings_.warn(c10::str("skipping ", clip.path(), ": ", problem.what()));
  const std::scoped_lock lock(mutex_);
  reported_.insert(&clip);
}

void BadClips::report_flaw(const Clip& clip, const std::string& flaw) const {
  if (!skips_) {
    throw BadAudio(flaw);
  }
  if (!flawed_.contains(clip.path())) {
    warnings_.warn(c10::str("only a part of ", clip.path(), " may be used: ", flaw));
  }
}

int64_t BadClips::count_reported(const std::vector<Clip>& clips) const {
  const std::scoped_lock lock(mutex_);
  return std::distance(reported_.lower_bound(clips.data()),
                       reported_.lower_bound(clips.data() + clips.size()));
}

}  // namespace speech
