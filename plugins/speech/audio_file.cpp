#include "audio_file.h"

#include <c10/util/error.h>
#include <torch/torch.h>

#include <array>

#include "../common/file_type.h"
#include "../common/files.h"
#include "length_check.h"

namespace speech {
namespace {

constexpr int kLowestRate = 1'000;
constexpr int kHighestRate = 1'000'000;
constexpr const char* kShorterThanHeader =
    "it is shorter than its header says, as when a download broke off";
constexpr const char* kLongerThanHeader =
    "it is longer than its header says, as when a recorder was cut off or files were joined; "
    "convert it to WAV or FLAC with a tool that reads all of it";

}  // namespace

AudioReader::AudioReader(const fs::path& path) : file_(nullptr, std::fclose) {
  if (std::error_code ignored; fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    throw BadAudio("it is not a file");
  }
  // libsndfile keeps the reason for a failed open in a global, which threads would mix up.
  file_.reset(std::fopen(path.c_str(), "rbe"));
  if (!file_) {
    throw BadAudio(c10::utils::str_error(errno));
  }
  sound_.reset(sf_open_fd(::fileno(file_.get()), SFM_READ, &info_, /*close_desc=*/SF_FALSE));
  if (!sound_) {
    throw BadAudio("it is empty, damaged, or in no audio format that libsndfile reads" +
                   common::real_type_of(path));
  }
  if (info_.frames <= 0 || info_.frames == SF_COUNT_MAX) {
    throw BadAudio(info_.frames <= 0
                       ? "it has no samples"
                       : "it is truncated, lacks its length, or is several files joined");
  }
  if (info_.samplerate < kLowestRate || info_.samplerate > kHighestRate) {
    throw BadAudio(c10::str("it claims a rate of ", info_.samplerate, " Hz"));
  }
  if ((info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG &&
      sf_command(sound_.get(), SFC_GET_BITRATE_MODE, nullptr, 0) == SF_BITRATE_MODE_CONSTANT) {
    constant_byte_rate_ = sf_current_byterate(sound_.get());
  }
  if (const Length length = length_at_start(sound_.get(), info_, ::fileno(file_.get()));
      length != Length::kAsStated) {
    has_unread_audio_ = length == Length::kLonger;
    flaw_ = has_unread_audio_ ? kLongerThanHeader : kShorterThanHeader;
  }
}

void AudioReader::skip(int64_t frames, bool exactly) {
  constexpr std::array kLossless = {SF_FORMAT_PCM_S8, SF_FORMAT_PCM_U8, SF_FORMAT_PCM_16,
                                    SF_FORMAT_PCM_24, SF_FORMAT_PCM_32, SF_FORMAT_FLOAT,
                                    SF_FORMAT_DOUBLE};
  const int64_t short_way = 10 * rate();
  // After a seek, an MP3 is wrong until its bit reservoir has filled again.
  const bool seeks =
      std::ranges::count(kLossless, info_.format & SF_FORMAT_SUBMASK) > 0 ||
      ((info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_OGG && !exactly && frames > short_way);
  if (!seeks) {
    for (; frames > 0; frames -= short_way) {
      read(std::min(frames, short_way));
    }
  } else if (frames > 0 && sf_seek(sound_.get(), frames, SEEK_SET) != frames) {
    throw BadAudio("it is shorter than its header says");
  } else {
    position_ = frames;
  }
}

void AudioReader::require_end() const {
  if (has_unread_audio_) {
    throw BadAudio(flaw_);
  }
}

at::Tensor AudioReader::read(int64_t frames) {
  // In pieces, so that memory follows the data that is there, whatever the header claims.
  const int64_t piece_frames = constant_byte_rate_ > 0 ? 8192 : (int64_t{1} << 20U) / channels();
  std::vector<at::Tensor> pieces;
  for (bool ended = false; !ended;) {
    const int64_t wanted = std::min(frames, piece_frames);
    const at::Tensor piece = torch::empty({wanted, channels()});
    const int64_t got = sf_readf_float(sound_.get(), piece.data_ptr<float>(), wanted);
    if (const int problem = sf_error(sound_.get()); problem != SF_ERR_NO_ERROR) {
      throw BadAudio(c10::str("it is damaged (", sf_error_number(problem), ")"));
    }
    pieces.push_back(piece.slice(0, 0, got).t());
    frames -= got;
    position_ += got;
    ended = frames == 0 || got < wanted;
    if (constant_byte_rate_ > 0 && sf_current_byterate(sound_.get()) != constant_byte_rate_) {
      flaw_ =
          "it has a variable bit rate and no header with its length, so that is only a guess; "
          "convert it to WAV or FLAC";
    } else if (flaw_.empty() && got < wanted && position_ + (rate() / 4) < info_.frames) {
      flaw_ = kShorterThanHeader;
    }
  }
  if (position_ >= info_.frames && goes_on_past_end(info_, ::fileno(file_.get()))) {
    has_unread_audio_ = true;
    flaw_ = flaw_.empty() ? kLongerThanHeader : flaw_;
  }
  const at::Tensor samples = torch::cat(pieces, 1).contiguous();
  if (!samples.isfinite().all().item<bool>()) {
    throw BadAudio("it holds a NaN or an infinity");
  }
  return samples;
}

WavWriter::WavWriter(const fs::path& path, const AudioReader& source) {
  constexpr int64_t kMaxWavSamples = 1'000'000'000;  // its sizes have 32 bits
  SF_INFO info{};
  info.samplerate = static_cast<int>(source.rate());
  info.channels = static_cast<int>(source.channels());
  info.format =
      SF_FORMAT_FLOAT |
      (source.frames() > kMaxWavSamples / source.channels() ? SF_FORMAT_RF64 : SF_FORMAT_WAV);
  sound_.reset(sf_open(path.c_str(), SFM_WRITE, &info));
  TORCH_CHECK(sound_, "cannot write the result: ", sf_strerror(nullptr));
  // That chunk has the time of day in it, so equal audio would give unequal files.
  sf_command(sound_.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
}

void WavWriter::write(const at::Tensor& samples) {
  const at::Tensor frames = samples.t().contiguous();
  TORCH_CHECK(sf_writef_float(sound_.get(), frames.const_data_ptr<float>(), frames.size(0)) ==
                  frames.size(0),
              "cannot write the result: ", sf_strerror(sound_.get()));
}

void WavWriter::close() {
  const int problem = sf_close(sound_.release());
  TORCH_CHECK(problem == SF_ERR_NO_ERROR, "cannot write the result: ", sf_error_number(problem));
}

bool has_audio_extension(std::string_view path) {
  constexpr std::array kExtensions = {".wav",  ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif",
                                      ".aiff", ".au",   ".caf", ".w64", ".rf64", ".sph"};
  return std::ranges::count(kExtensions, common::lower_extension(path)) > 0;
}

at::Tensor fit_length(const at::Tensor& samples, int64_t length) {
  return samples.size(-1) >= length
             ? samples.slice(-1, 0, length)
             : torch::constant_pad_nd(samples, {0, length - samples.size(-1)});
}

void append(at::Tensor& whole, const at::Tensor& next) {
  // A copy even of the first piece, since its owner may fill it again.
  whole = whole.defined() ? torch::cat({whole, next}, -1) : next.clone();
}

}  // namespace speech
