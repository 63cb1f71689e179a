#include "enhance.h"

#include <torch/torch.h>

#include <numbers>

#include "audio_file.h"

namespace speech {
namespace {

using torch::Tensor;

constexpr int64_t kOverlapSeconds = 2;

Tensor enhance_channels(const Tensor& block, int64_t rate, const Enhancer& enhancer) {
  std::vector<Tensor> channels;
  for (const Tensor& channel : resample(block, rate, enhancer.rate).unbind()) {
    channels.push_back(enhancer.enhance(channel));
  }
  const Tensor enhanced = torch::stack(channels);
  TORCH_CHECK(enhanced.isfinite().all().item<bool>(), "the model's output is not finite");
  return fit_length(resample(enhanced, enhancer.rate, rate), block.size(1));
}

void stream(AudioReader& reader, WavWriter& writer, const Enhancer& enhancer) {
  const auto segment =
      static_cast<int64_t>(enhancer.segment_seconds * static_cast<double>(reader.rate()));
  const int64_t overlap = std::min(kOverlapSeconds * reader.rate(), segment / 4);
  const Tensor fade_in = torch::linspace(0, std::numbers::pi / 2, overlap).sin().square();

  Tensor block = reader.read(segment);
  TORCH_CHECK(block.size(1) > 0, "it has no samples");
  Tensor tail;
  for (bool last = false; !last;) {
    const Tensor next = reader.read(segment - overlap);
    // A short rest joins this segment: alone, it would be normalised by too little sound.
    last = next.size(1) < segment / 2;
    const Tensor enhanced =
        enhance_channels(last ? torch::cat({block, next}, 1) : block, reader.rate(), enhancer);
    if (tail.defined()) {
      const Tensor head = enhanced.slice(1, 0, overlap);
      head.copy_(torch::lerp(tail, head, fade_in));
    }
    writer.write(last ? enhanced : enhanced.slice(1, 0, -overlap));
    tail = enhanced.slice(1, -overlap);
    block = torch::cat({block.slice(1, -overlap), next}, 1);
  }
}

}  // namespace

std::string enhance_file(trainer::Prediction& prediction, const Enhancer& enhancer) {
  std::optional<AudioReader> reader;
  try {
    reader.emplace(prediction.input());
  } catch (const BadAudio&) {
    if (has_audio_extension(prediction.input().native())) {
      throw;
    }
    return "";
  }
  WavWriter writer(prediction.output(".wav"), *reader);
  stream(*reader, writer, enhancer);
  reader->require_end();
  writer.close();
  return reader->flaw();
}

}  // namespace speech
