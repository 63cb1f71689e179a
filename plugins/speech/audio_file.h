#pragma once

#include <ATen/core/Tensor.h>
#include <sndfile.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>

namespace speech {

namespace fs = std::filesystem;

/// A file that is no usable audio. The message says why, and leaves naming it to the caller.
class BadAudio : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using SoundHandle = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

/// Any format that libsndfile knows, a piece at a time. Every function can throw BadAudio.
class AudioReader {
 public:
  explicit AudioReader(const fs::path& path);

  /// What the header says; at least 1.
  int64_t frames() const { return info_.frames; }
  int64_t channels() const { return info_.channels; }
  int64_t rate() const { return info_.samplerate; }
  /// The frames that have been read or skipped.
  int64_t position() const { return position_; }

  /// From the start of the file. A lossy decoder can land beside its goal; if that matters, or the
  /// way is short, it decodes its way there.
  void skip(int64_t frames, bool exactly);
  /// How the file's length is at odds with its header, as far as has been seen; or nothing. The
  /// samples that `read` gives are good all the same.
  const std::string& flaw() const { return flaw_; }
  /// Throws if reading has ended well before the file does, as for MP3s that were joined.
  void require_end() const;
  /// [channels, frames] in float, all finite; shorter only at the end of the file.
  at::Tensor read(int64_t frames);

 private:
  int64_t position_ = 0;
  /// That of an MP3's first frame, if the header says that all frames are like it.
  int constant_byte_rate_ = 0;
  bool has_unread_audio_ = false;
  std::string flaw_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  SF_INFO info_{};
  SoundHandle sound_{nullptr, sf_close};
};

/// A WAV file of floats, which hold any level without clipping.
class WavWriter {
 public:
  /// With the rate and channels of `source`, and in the form that its length needs.
  WavWriter(const fs::path& path, const AudioReader& source);

  /// `samples` is [channels, frames].
  void write(const at::Tensor& samples);
  void close();

 private:
  SoundHandle sound_{nullptr, sf_close};
};

bool has_audio_extension(std::string_view path);

/// Cuts the last dimension to `length`, or pads it with zeros.
at::Tensor fit_length(const at::Tensor& samples, int64_t length);

/// Joins `next` to the last dimension of `whole`, which may be undefined.
void append(at::Tensor& whole, const at::Tensor& next);

}  // namespace speech
