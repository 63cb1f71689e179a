#include "clip.h"

#include <torch/torch.h>

#include <atomic>
#include <future>
#include <numeric>

namespace speech {

void Clip::open(bool preload) {
  AudioReader reader(path_);
  if (preload) {
    loaded_ = resample(reader.read(reader.frames()), reader.rate(), rate_);
  }
  length_ = std::max<int64_t>(
      1, std::llround(static_cast<double>(reader.frames()) * static_cast<double>(rate_) /
                      static_cast<double>(reader.rate())));
}

at::Tensor Clip::read(int64_t start, int64_t count, bool exactly) const {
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
  return fit_length(resample(samples, reader.rate(), rate_).slice(1, skipped), count);
}

void BadClips::open_all(std::vector<Clip>& clips, bool preload, int64_t threads) const {
  constexpr int64_t kMaxThreads = 16;
  std::vector<std::string> problems(clips.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(
      static_cast<std::size_t>(std::clamp<int64_t>(threads, 1, kMaxThreads)));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < clips.size(); index = next++) {
        try {
          clips[index].open(preload);
        } catch (const BadAudio& problem) {
          problems[index] = clips[index].path() + ": " + problem.what();
        }
      }
    });
  }
  for (auto& worker : workers) {
    worker.get();
  }

  std::erase(problems, "");
  TORCH_CHECK(skips_ || problems.empty(), "these clips cannot be used:", common::as_lines(problems),
              "\nremove them, or set on_bad_clip = \"skip\"");
  if (!problems.empty() && context_.rank() == 0) {
    context_.warn("these clips are skipped:" + common::as_lines(problems));
  }
}

void BadClips::report(const Clip& clip, const BadAudio& problem) const {
  TORCH_CHECK(skips_, clip.path(), ": ", problem.what(),
              "\nreplace the file, or set on_bad_clip = \"skip\"");
  if (const std::scoped_lock lock(mutex_); reported_.insert(clip.path()).second) {
    context_.warn(c10::str("skipping ", clip.path(), ": ", problem.what()));
  }
}

}  // namespace speech
