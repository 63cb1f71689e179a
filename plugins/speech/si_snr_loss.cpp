#include "components.h"
#include "mask_model.h"
#include "spectrum.h"

namespace speech {
namespace {

using torch::Tensor;

struct SiSnrOptions {
  Acoustics acoustics;
  static void describe(trainer::Args<SiSnrOptions>& args) {
    args.section("acoustics", &SiSnrOptions::acoustics,
                 "The sample rate, and the settings of the short-time Fourier transform.");
  }
};

Tensor centred(const Tensor& samples) { return samples - samples.mean(-1, /*keepdim=*/true); }
Tensor overlap(const Tensor& first, const Tensor& second) {
  return (first * second).sum(-1, /*keepdim=*/true);
}

/// Minus the scale-invariant SNR, in dB, of the waveform that the mask in "output" gives.
class SiSnrLoss : public trainer::Loss {
 public:
  SiSnrLoss(const SiSnrOptions& options, const trainer::Context& context)
      : stft_(options.acoustics, context.device()) {
    auto* model = dynamic_cast<MaskModel*>(&*context.model());
    if (model != nullptr && model->keep_all_bands() && context.rank() == 0) {
      context.warn("a waveform needs all bands, so num_groups_in_drop_band is taken as 1");
    }
  }

  trainer::LossValue compute(const trainer::Batch& output, const trainer::Batch& batch) override {
    constexpr double kEpsilon = 1e-8;
    const Tensor clean = centred(batch["clean"]);
    const Tensor estimate = centred(stft_.synthesize(
        apply_mask(stft_.analyze(batch["noisy"]), output["output"]), clean.size(-1)));
    const Tensor signal = overlap(estimate, clean) / (overlap(clean, clean) + kEpsilon) * clean;
    const Tensor error = estimate - signal;
    return {.mean =
                -10 * ((overlap(signal, signal) + kEpsilon) / (overlap(error, error) + kEpsilon))
                          .log10()
                          .mean()};
  }

 private:
  Stft stft_;
};

}  // namespace

void add_si_snr_loss(trainer::Registry& registry) {
  add_with_alias<SiSnrLoss, SiSnrOptions>(
      registry, "si_snr_loss", "trainer.si_snr_loss",
      "Minus the scale-invariant SNR of the enhanced waveform.");
}

}  // namespace speech
