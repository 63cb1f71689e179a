#include "signal_scores.h"

#include <torch/torch.h>

#include <numeric>

namespace speech {
namespace {

using torch::Tensor;

constexpr int64_t kStoiRate = 10000;
constexpr int64_t kFrame = 256;
constexpr int64_t kHop = kFrame / 2;
constexpr int64_t kTransform = 512;
constexpr int64_t kBands = 15;
constexpr int64_t kSegment = 30;
constexpr double kMachineEpsilon = std::numeric_limits<double>::epsilon();

void require_sound(const Tensor& clean) {
  if (!clean.any().item<bool>()) {
    throw NoScore("the clean signal is silent");
  }
}

/// With the Kaiser filter of Octave's `resample`, which published scores were computed with. The
/// highest band lies in its slope, so soxr's sharper one would give other scores.
Tensor to_stoi_rate(const Tensor& samples, int64_t rate) {
  Tensor input = samples.to(torch::kDouble).contiguous();
  if (rate == kStoiRate) {
    return input;
  }
  const int64_t up = kStoiRate / std::gcd(kStoiRate, rate);
  const int64_t down = rate / std::gcd(kStoiRate, rate);
  constexpr double kRejection = 60;
  const double cutoff = 0.5 / static_cast<double>(std::max(up, down));
  const auto half = static_cast<int64_t>(std::ceil((kRejection - 8) / (28.714 * cutoff / 10)));
  Tensor filter = torch::sinc(2 * cutoff * torch::arange(-half, half + 1, input.options())) *
                  torch::kaiser_window((2 * half) + 1, /*periodic=*/false,
                                       0.1102 * (kRejection - 8.7), input.options());
  filter = filter * up / filter.sum();

  const int64_t length = input.numel();
  const Tensor output = torch::zeros({((length * up) + down - 1) / down}, input.options());
  const auto* taps = filter.const_data_ptr<double>() + half;
  const auto* in = input.const_data_ptr<double>();
  for (int64_t centre = 0; double& sum : std::span(output.data_ptr<double>(),
                                                   static_cast<std::size_t>(output.numel()))) {
    const int64_t last = std::min(length - 1, (centre + half) / up);
    for (int64_t at = std::max<int64_t>(0, (centre - half + up - 1) / up); at <= last; ++at) {
      sum += in[at] * taps[centre - (at * up)];
    }
    centre += down;
  }
  return output;
}

/// From [2, samples] to [2, frames, kFrame]. A frame that ends on the last sample is left out.
Tensor windowed_frames(const Tensor& signals) {
  if (signals.size(1) <= kFrame + (kHop * (kSegment - 1))) {
    throw NoScore("it has under 0.4 s of speech");
  }
  const Tensor window =
      torch::hann_window(kFrame + 2, /*periodic=*/false, signals.options()).slice(0, 1, -1);
  return signals.slice(1, 0, -1).unfold(1, kFrame, kHop) * window;
}

/// Drops the frames in which the clean signal, the first, is 40 dB under its loudest.
Tensor without_pauses(const Tensor& signals) {
  const Tensor frames = windowed_frames(signals);
  const Tensor decibels = 20 * (frames[0].norm(2, 1) + kMachineEpsilon).log10();
  const Tensor kept = frames.index_select(1, (decibels > decibels.max() - 40).nonzero().flatten());
  return torch::constant_pad_nd(kept.slice(2, 0, kHop).flatten(1), {0, kHop}) +
         torch::constant_pad_nd(kept.slice(2, kHop).flatten(1), {kHop, 0});
}

/// The level of each third-octave band from 150 Hz, as [2, kBands, frames].
Tensor band_levels(const Tensor& signals) {
  const Tensor power = torch::fft::rfft(windowed_frames(signals), kTransform).abs().square();
  const auto edge = [](int64_t band) {
    return std::llround(150 * std::exp2(static_cast<double>((2 * band) - 1) / 6) * kTransform /
                        kStoiRate);
  };
  std::vector<Tensor> bands;
  bands.reserve(kBands);
  for (int64_t band = 0; band < kBands; ++band) {
    bands.push_back(power.slice(2, edge(band), edge(band + 1)).sum(2).sqrt());
  }
  return torch::stack(bands, 1);
}

Tensor length_of(const Tensor& segments) { return segments.norm(2, -1, /*keepdim=*/true); }

Tensor standardized(const Tensor& segments) {
  const Tensor centred = segments - segments.mean(-1, /*keepdim=*/true);
  return centred / (length_of(centred) + kMachineEpsilon);
}

}  // namespace

double si_sdr(const Tensor& clean, const Tensor& estimate) {
  require_sound(clean);
  const Tensor reference = clean.to(torch::kDouble);
  const Tensor scored = estimate.to(torch::kDouble);
  const Tensor signal = reference * (reference.dot(scored) / reference.dot(reference));
  const auto ratio = (signal.square().sum() / (scored - signal).square().sum()).item<double>();
  constexpr double kLimit = 120;
  return ratio > 0 ? std::clamp(10 * std::log10(ratio), -kLimit, kLimit) : -kLimit;
}

double stoi(const Tensor& clean, const Tensor& estimate, int64_t rate) {
  require_sound(clean);
  const Tensor segments =
      band_levels(
          without_pauses(torch::stack({to_stoi_rate(clean, rate), to_stoi_rate(estimate, rate)})))
          .unfold(2, kSegment, 1);
  const Tensor reference = segments[0];
  const Tensor scaled =
      segments[1] * length_of(reference) / (length_of(segments[1]) + kMachineEpsilon);
  // Distortion counts down to a signal-to-distortion ratio of -15 dB.
  const Tensor clipped = torch::minimum(scaled, reference * (1 + std::pow(10, 15.0 / 20)));
  return (standardized(reference) * standardized(clipped)).sum(-1).mean().item<double>();
}

}  // namespace speech
