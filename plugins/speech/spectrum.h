#pragma once

#include <ATen/core/Tensor.h>
#include <trainer/args.h>

namespace speech {

/// `[acoustics]`
struct Acoustics {
  int64_t sr = 16000;
  int64_t n_fft = 512;
  int64_t win_length = 512;
  int64_t hop_length = 256;

  static constexpr const char* kHelp =
      "The sample rate, and the settings of the short-time Fourier transform.";
  static void describe(trainer::Args<Acoustics>& args);
};

/// The STFT and its inverse, with a periodic Hann window, in fp32 under any precision.
class Stft {
 public:
  Stft(const Acoustics& acoustics, at::Device device);

  const Acoustics& acoustics() const { return acoustics_; }
  /// The window, with zeros on both sides up to n_fft.
  const at::Tensor& frame_window() const { return frame_window_; }
  int64_t bins() const { return (acoustics_.n_fft / 2) + 1; }
  /// From [B, samples] to complex [B, bins, frames].
  at::Tensor analyze(const at::Tensor& samples) const;
  at::Tensor synthesize(const at::Tensor& spectrum, int64_t length) const;

 private:
  Acoustics acoustics_;
  at::Tensor window_;
  at::Tensor frame_window_;
};

/// The compressed complex ratio mask that turns `noisy` into `clean`, as [B, 2, bins, frames].
at::Tensor ideal_mask(const at::Tensor& noisy, const at::Tensor& clean);

/// The spectrum that a compressed mask makes of `noisy`.
at::Tensor apply_mask(const at::Tensor& noisy, const at::Tensor& mask);

/// Spectra of [bins, frames], one above the other and on one scale, as a colour image.
at::Tensor draw_spectra(const std::vector<at::Tensor>& spectra);

}  // namespace speech
