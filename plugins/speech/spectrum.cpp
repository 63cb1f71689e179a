#include "spectrum.h"

#include <torch/torch.h>

#include "audio_file.h"

namespace speech {
namespace {

// A mask M is compressed to kBound * tanh(kSlope * M).
constexpr double kBound = 10;
constexpr double kSlope = 0.05;

}  // namespace

void Acoustics::describe(trainer::Args<Acoustics>& args) {
  args.field("sr", &Acoustics::sr, "The model's sample rate, in Hz.").min(1000).max(1e6);
  args.field("n_fft", &Acoustics::n_fft,
             "The number of points in the short-time Fourier transform.")
      .min(4)
      .max(65536);
  args.field("win_length", &Acoustics::win_length,
             "The length of the transform's window, in audio samples.")
      .min(2);
  args.field("hop_length", &Acoustics::hop_length,
             "The distance between two frames of the transform, in audio samples.")
      .min(1);
}

Stft::Stft(const Acoustics& acoustics, at::Device device) : acoustics_(acoustics) {
  TORCH_CHECK(
      acoustics.hop_length < acoustics.win_length && acoustics.win_length <= acoustics.n_fft,
      "[acoustics] needs hop_length < win_length <= n_fft, and has ", acoustics.hop_length, ", ",
      acoustics.win_length, " and ", acoustics.n_fft);
  window_ = torch::hann_window(acoustics.win_length, torch::device(device));
  const int64_t spare = acoustics.n_fft - acoustics.win_length;
  frame_window_ = torch::constant_pad_nd(window_, {spare / 2, spare - (spare / 2)});
}

at::Tensor Stft::analyze(const at::Tensor& samples) const {
  // The reflection at each end needs more than half a frame.
  return torch::stft(fit_length(samples.to(torch::kFloat), std::max(samples.size(-1), bins())),
                     acoustics_.n_fft, acoustics_.hop_length, acoustics_.win_length, window_,
                     /*center=*/true, "reflect", /*normalized=*/false, /*onesided=*/true,
                     /*return_complex=*/true);
}

at::Tensor Stft::synthesize(const at::Tensor& spectrum, int64_t length) const {
  return torch::istft(spectrum, acoustics_.n_fft, acoustics_.hop_length, acoustics_.win_length,
                      window_, /*center=*/true, /*normalized=*/false, /*onesided=*/true, length);
}

at::Tensor ideal_mask(const at::Tensor& noisy, const at::Tensor& clean) {
  const at::Tensor power = torch::real(noisy).square() + torch::imag(noisy).square();
  const at::Tensor product = clean * noisy.conj();
  const at::Tensor ratio = torch::stack({torch::real(product), torch::imag(product)}, 1) /
                           (power + std::numeric_limits<float>::epsilon()).unsqueeze(1);
  return kBound * torch::tanh(kSlope * ratio.clamp_min(-100));
}

at::Tensor apply_mask(const at::Tensor& noisy, const at::Tensor& mask) {
  const at::Tensor ratio = torch::atanh(mask.to(torch::kFloat).clamp(-9.9, 9.9) / kBound) / kSlope;
  return noisy * torch::complex(ratio.select(1, 0), ratio.select(1, 1));
}

at::Tensor draw_spectra(const std::vector<at::Tensor>& spectra) {
  constexpr double kRangeInDecibels = 80;
  const at::Tensor decibels =
      20 * torch::stack(spectra).abs().flip(1).flatten(0, 1).clamp_min(1e-10).log10();
  const at::Tensor heat = 3 * (1 + (decibels - decibels.max()) / kRangeInDecibels);
  return torch::stack({heat, heat - 1, heat - 2}).clamp(0, 1);
}

}  // namespace speech
