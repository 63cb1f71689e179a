#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <sys/mman.h>
#include <torch/torch.h>
#include <trainer/transform.h>
#include <unistd.h>

#include "audio_file.h"
#include "components.h"
#include "resampler.h"

namespace speech {
namespace {

struct DecodeAudioOptions {
  std::optional<int64_t> sample_rate;
  bool mono = true;
  std::optional<int64_t> length;
  bool random_crop = false;
  std::string name = "input";

  static void describe(trainer::Args<DecodeAudioOptions>& args) {
    using O = DecodeAudioOptions;
    args.field("sample_rate", &O::sample_rate,
               "The rate in Hz to which the audio is resampled. By default it keeps its own, which "
               "must be that of all other files.")
        .min(1000)
        .max(1e6);
    args.field("mono", &O::mono,
               "Average the channels, which gives [samples]. Otherwise it is [channels, samples].");
    args.field("length", &O::length,
               "The number of samples to which the audio is cut, or padded with zeros.")
        .min(1)
        .max(1e9);
    args.field("random_crop", &O::random_crop,
               "Cut longer audio at a random place, and not at its start.");
    args.field("name", &O::name, "The name of the sample's tensor that holds the file's bytes.");
  }
};

class DecodeAudio : public trainer::Transform {
 public:
  explicit DecodeAudio(DecodeAudioOptions options) : options_(std::move(options)) {}

  trainer::Batch apply(trainer::Batch sample, trainer::Random& random) const override {
    return decoded(std::move(sample), options_.random_crop ? &random : nullptr);
  }

  trainer::Batch apply_without_augmentation(trainer::Batch sample) const override {
    return decoded(std::move(sample), nullptr);
  }

 private:
  trainer::Batch decoded(trainer::Batch sample, trainer::Random* random) const {
    const at::Tensor bytes = sample[options_.name].contiguous();
    if (bytes.dim() != 1 || bytes.scalar_type() != at::kByte) {
      throw trainer::SetupError(c10::str("\"", options_.name, "\" does not hold a file's bytes"));
    }
    at::Tensor audio = read(bytes);
    if (options_.length) {
      const int64_t spare = std::max<int64_t>(audio.size(1) - *options_.length, 0);
      audio =
          fit_length(audio.slice(1, random == nullptr ? 0 : random->integer_inclusive(0, spare)),
                     *options_.length);
    }
    sample.set(options_.name, options_.mono ? audio[0] : audio);
    return sample;
  }

  /// Through a file in memory, so that it gets all checks that a file on disk gets.
  at::Tensor read(const at::Tensor& bytes) const {
    const int file = ::memfd_create("audio", MFD_CLOEXEC);
    const auto release = c10::make_scope_exit([&] { ::close(file); });
    TORCH_CHECK(::write(file, bytes.const_data_ptr(), bytes.nbytes()) == bytes.numel(),
                "cannot make a file in memory: ", c10::utils::str_error(errno));
    AudioReader reader(c10::str("/proc/self/fd/", file));
    const at::Tensor audio = reader.read(reader.frames());
    if (!reader.flaw().empty()) {
      throw BadAudio(reader.flaw());
    }
    int64_t first = 0;
    if (!options_.sample_rate && !first_rate_.compare_exchange_strong(first, reader.rate()) &&
        first != reader.rate()) {
      throw trainer::SetupError(c10::str("one file has ", first, " Hz and another ", reader.rate(),
                                         "; set the sample_rate of speech.DecodeAudio"));
    }
    return resample(options_.mono ? audio.mean(0, /*keepdim=*/true) : audio, reader.rate(),
                    options_.sample_rate.value_or(reader.rate()));
  }

  DecodeAudioOptions options_;
  mutable std::atomic<int64_t> first_rate_ = 0;
};

}  // namespace

void add_decode_audio(trainer::Registry& registry) {
  registry.add<DecodeAudio, DecodeAudioOptions>(
      "DecodeAudio", "Turns an audio file's bytes into samples, at one rate and length if wanted.");
}

}  // namespace speech
