#include <torch/torch.h>

#include <bit>

#include "clip.h"
#include "clip_list.h"
#include "components.h"
#include "speech_set.h"

namespace speech {
namespace {

using torch::Tensor;
using trainer::Batch;
using trainer::Random;

constexpr double kLevelEpsilon = 1e-6;

struct MixtureOptions {
  fs::path clean_dataset;
  std::optional<int64_t> clean_dataset_limit;
  int64_t clean_dataset_offset = 0;
  bool pre_load_clean_dataset = false;
  fs::path noise_dataset;
  std::optional<int64_t> noise_dataset_limit;
  int64_t noise_dataset_offset = 0;
  bool pre_load_noise = false;
  std::optional<fs::path> rir_dataset;
  std::optional<int64_t> rir_dataset_limit;
  int64_t rir_dataset_offset = 0;
  bool pre_load_rir = false;
  int64_t sr = 16000;
  std::optional<double> sub_sample_length = 3.072;
  std::vector<int64_t> snr_range = {-5, 20};
  double reverb_proportion = 0;
  double silence_length = 0.2;
  int64_t level = -25;
  int64_t level_spread = 10;
  int64_t num_workers = 4;
  bool list_as_in_1_0 = false;
  std::string on_bad_clip = "skip";

  static void describe(trainer::Args<MixtureOptions>& args) {
    using O = MixtureOptions;
    constexpr const char* kLimit = "Use at most this many files of the list. With 0, all are used.";
    constexpr const char* kOffset = "Leave out this many files from the start of the list.";
    constexpr const char* kPreload =
        "Decode all of these files before training, and keep them in each rank's memory.";
    args.field("clean_dataset", &O::clean_dataset,
               "The clean speech, as a folder or a file that lists clips. For the demo's, run "
               "tools/get-data speech-demo, or trainer --get-data speech-demo")
        .required()
        .existing();
    args.field("clean_dataset_limit", &O::clean_dataset_limit, kLimit).min(0);
    args.field("clean_dataset_offset", &O::clean_dataset_offset, kOffset).min(0);
    args.field("pre_load_clean_dataset", &O::pre_load_clean_dataset, kPreload);
    args.field("noise_dataset", &O::noise_dataset,
               "The noise, as a folder or a file that lists clips.")
        .required()
        .existing();
    args.field("noise_dataset_limit", &O::noise_dataset_limit, kLimit).min(0);
    args.field("noise_dataset_offset", &O::noise_dataset_offset, kOffset).min(0);
    args.field("pre_load_noise", &O::pre_load_noise, kPreload);
    args.field("rir_dataset", &O::rir_dataset,
               "The room impulse responses. They are read only if reverb_proportion is above 0.");
    args.field("rir_dataset_limit", &O::rir_dataset_limit, kLimit).min(0);
    args.field("rir_dataset_offset", &O::rir_dataset_offset, kOffset).min(0);
    args.field("pre_load_rir", &O::pre_load_rir, kPreload);
    args.field("sr", &O::sr, "All audio is resampled to this rate, in Hz.").min(1000).max(1e6);
    args.field("sub_sample_length", &O::sub_sample_length,
               "The length of a sample in seconds, or false for whole clips.")
        .min(0.001)
        .max(3600);
    args.field("snr_range", &O::snr_range,
               "The lowest and highest signal-to-noise ratio of a mixture, in dB.")
        .size(2)
        .min(-200)
        .max(200);
    args.field("reverb_proportion", &O::reverb_proportion,
               "The share of samples that get reverberation.")
        .min(0)
        .max(1);
    args.field("silence_length", &O::silence_length,
               "The seconds of silence between two noise clips.")
        .min(0)
        .max(3600);
    args.field("target_dB_FS", &O::level,
               "The average loudness of a mixture, in dB below full scale.")
        .min(-200)
        .max(0);
    args.field("target_dB_FS_floating_value", &O::level_spread,
               "A mixture's loudness varies by up to this many dB each way.")
        .min(0)
        .max(100);
    args.field("num_workers", &O::num_workers,
               "The number of threads that open the files before training starts.")
        .min(0);
    args.field("list_as_in_1_0", &O::list_as_in_1_0,
               "Also read the files in litter such as #recycle, as release 1.0 did. -R sets this "
               "for a run of that release.");
    BadClips::describe(args);
  }
};

/// One of the three sources, and the keys that choose from it.
struct Source {
  const char* key;
  fs::path path;
  int64_t offset;
  std::optional<int64_t> limit;
  bool preload;
  std::vector<Clip>* clips;

  void list(const MixtureOptions& options, std::vector<std::string>& missing,
            const trainer::Context& context) const {
    const std::vector<std::string> entries = read_source(path, context, options.list_as_in_1_0);
    TORCH_CHECK(offset < std::ssize(entries), key, ": ", path.string(), " has ", entries.size(),
                " audio files", offset == 0 ? "" : c10::str(", and ", key, "_offset is ", offset));
    const int64_t left = std::ssize(entries) - offset;
    const int64_t count = limit.value_or(0) == 0 ? left : std::min(left, limit.value_or(0));
    for (const std::string& entry :
         std::span(entries.begin() + offset, static_cast<std::size_t>(count))) {
      if (const fs::path file = locate(entry, path); file.empty()) {
        missing.push_back(c10::str(entry, " (in ", path.filename().string(), ")"));
      } else {
        clips->emplace_back(file, options.sr);
      }
    }
  }
};

double rms(const Tensor& samples) {
  return samples.to(torch::kDouble).square().mean().sqrt().item<double>();
}
double peak(const Tensor& samples) { return samples.abs().max().item<double>(); }
double amplitude(int64_t decibels) { return std::pow(10, static_cast<double>(decibels) / 20); }

Tensor at_level(const Tensor& samples, int64_t decibels) {
  const Tensor full_scale = samples / (peak(samples) + kLevelEpsilon);
  return full_scale * (amplitude(decibels) / (rms(full_scale) + kLevelEpsilon));
}

/// The first part of the convolution, as long as `speech`.
Tensor reverberate(const Tensor& speech, const Tensor& response) {
  const auto size =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(speech.numel() + response.numel())));
  return torch::fft::irfft(torch::fft::rfft(speech, size) * torch::fft::rfft(response, size), size)
      .slice(0, 0, speech.numel());
}

class Mixtures : public SpeechSet {
 public:
  Mixtures(const MixtureOptions& options, const trainer::Context& context)
      : SpeechSet(options.sr), options_(options), bad_clips_(options.on_bad_clip, context) {
    TORCH_CHECK(options.snr_range[0] <= options.snr_range[1],
                "snr_range must have its low end first");
    const std::vector<Source> all = sources();
    std::vector<std::string> missing;
    for (const Source& source : all) {
      source.list(options, missing, context);
    }
    TORCH_CHECK(missing.empty(), "these files do not exist:", common::as_lines(missing),
                "\na relative path starts beside its list, or at the working directory");
    for (const Source& source : all) {
      bad_clips_.open_all(*source.clips, source.preload, options.num_workers);
      const int64_t listed = std::ssize(*source.clips);
      std::erase_if(*source.clips, [](const Clip& clip) { return clip.length() == 0; });
      opened_.emplace_back(source.clips, Count{.what = c10::str("clips of ", source.key),
                                               .skipped = listed - std::ssize(*source.clips),
                                               .total = listed});
      TORCH_CHECK(!source.clips->empty(), source.key, ": no clip of ", source.path.string(),
                  " can be read");
    }
  }

  int64_t size() const override { return std::ssize(speech_); }

  std::string fingerprint() const override {
    common::Fingerprint result;
    for (const auto& entry : opened_) {
      const std::vector<Clip>& clips = *entry.first;
      for (const Clip& clip : clips) {
        clip.describe(result);
      }
      result.add_files(clips.size(), [&](std::size_t at) { return clips[at].path(); });
    }
    return result.text();
  }

  std::vector<Count> skipped_files() const override {
    std::vector<Count> counts;
    for (const auto& [clips, count] : opened_) {
      counts.push_back(count);
      counts.back().skipped += bad_clips_.count_reported(*clips);
    }
    return counts;
  }

  Batch get(int64_t index, Random& random) const override {
    fs::path file;
    Tensor clean = read_from(speech_, index, [&](const Clip& clip) {
      file = clip.path();
      const int64_t length =
          options_.sub_sample_length ? samples_in(*options_.sub_sample_length) : clip.length();
      return clip
          .read(random.integer_inclusive(0, std::max<int64_t>(0, clip.length() - length)), length,
                bad_clips_)
          .mean(0);
    });
    const Tensor noise = at_level(draw_noise(clean.numel(), random), options_.level);
    if (random.chance(options_.reverb_proportion)) {
      clean = reverberate(clean,
                          read_from(responses_, any_of(responses_, random), [&](const Clip& clip) {
                            const Tensor channels =
                                clip.read(0, std::min(clip.length(), clean.numel()), bad_clips_);
                            return channels[random.integer_inclusive(0, channels.size(0) - 1)];
                          }));
    }
    clean = at_level(clean, options_.level);
    const int64_t snr = random.integer_inclusive(options_.snr_range[0], options_.snr_range[1]);
    const Tensor noisy =
        clean + noise * (rms(clean) / amplitude(snr) / (rms(noise) + kLevelEpsilon));

    // As in the Python code, the top of the range is never drawn.
    const int64_t spread = options_.level_spread;
    const int64_t level =
        options_.level + (spread == 0 ? 0 : random.integer_inclusive(-spread, spread - 1));
    double gain = amplitude(level) / (rms(noisy) + kLevelEpsilon);
    if (gain * peak(noisy) > 0.999) {
      gain = (0.99 - kLevelEpsilon) / peak(noisy);
    }
    Batch sample = make_sample(
        noisy * gain, clean * gain,
        {.name = file.parent_path().filename() / file.stem(), .folder = "", .position = index});
    if (file != speech_.begin()[index].path()) {
      sample.mark_skipped();
    }
    return sample;
  }

 private:
  std::vector<Source> sources() {
    const MixtureOptions& o = options_;
    std::vector<Source> all = {{.key = "clean_dataset",
                                .path = o.clean_dataset,
                                .offset = o.clean_dataset_offset,
                                .limit = o.clean_dataset_limit,
                                .preload = o.pre_load_clean_dataset,
                                .clips = &speech_},
                               {.key = "noise_dataset",
                                .path = o.noise_dataset,
                                .offset = o.noise_dataset_offset,
                                .limit = o.noise_dataset_limit,
                                .preload = o.pre_load_noise,
                                .clips = &noises_}};
    if (o.reverb_proportion > 0) {
      const fs::path path = o.rir_dataset.value_or("");
      TORCH_CHECK(fs::exists(path), "reverb_proportion is ", o.reverb_proportion,
                  ", and rir_dataset ",
                  path.empty() ? "is not set" : path.string() + " does not exist",
                  "\nname a list or a folder of impulse responses, or set reverb_proportion = 0");
      all.push_back({.key = "rir_dataset",
                     .path = path,
                     .offset = o.rir_dataset_offset,
                     .limit = o.rir_dataset_limit,
                     .preload = o.pre_load_rir,
                     .clips = &responses_});
    }
    return all;
  }

  static int64_t any_of(const std::vector<Clip>& clips, Random& random) {
    return random.integer_inclusive(0, std::ssize(clips) - 1);
  }

  /// Reads from the clip at `index`, or if that turns out to be bad, from the next good one.
  Tensor read_from(const std::vector<Clip>& clips, int64_t index,
                   const std::function<Tensor(const Clip&)>& read) const {
    for (std::size_t tried = 0; tried < clips.size(); ++tried) {
      const Clip& clip = clips[(static_cast<std::size_t>(index) + tried) % clips.size()];
      try {
        return read(clip);
      } catch (const BadAudio& problem) {
        bad_clips_.report(clip, problem);
      }
    }
    throw std::runtime_error("no clip of the source with " + clips.front().path() + " can be read");
  }

  /// Joins random noises with gaps, and crops. The crop comes first, so that only it is decoded.
  Tensor draw_noise(int64_t length, Random& random) const {
    struct Piece {
      int64_t index, begin, end;
    };
    std::vector<Piece> pieces;
    for (int64_t begin = 0; begin < length;
         begin = pieces.back().end + samples_in(options_.silence_length)) {
      const int64_t index = any_of(noises_, random);
      pieces.push_back(
          {.index = index, .begin = begin, .end = begin + noises_.begin()[index].length()});
    }
    const int64_t crop =
        random.integer_inclusive(0, std::max<int64_t>(0, pieces.back().end - length));
    const Tensor noise = torch::zeros({length});
    for (const Piece& piece : pieces) {
      const int64_t from = std::max(piece.begin, crop);
      if (const int64_t count = std::min(piece.end, crop + length) - from; count > 0) {
        noise.narrow(0, from - crop, count)
            .copy_(read_from(noises_, piece.index, [&](const Clip& clip) {
              return clip.read((from - piece.begin) % clip.length(), count, bad_clips_).mean(0);
            }));
      }
    }
    return noise;
  }

  MixtureOptions options_;
  BadClips bad_clips_;
  std::vector<Clip> speech_;
  std::vector<Clip> noises_;
  std::vector<Clip> responses_;
  /// Each source that is used, with the clips that could not be opened.
  std::vector<std::pair<const std::vector<Clip>*, Count>> opened_;
};

}  // namespace

void add_mixtures(trainer::Registry& registry) {
  add_with_alias<Mixtures, MixtureOptions>(
      registry, "Mixtures", "dataset_train.Dataset",
      "Speech, mixed with noise and reverberation as it is read.");
}

}  // namespace speech
