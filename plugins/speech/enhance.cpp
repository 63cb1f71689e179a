#include "enhance.h"

#include <torch/torch.h>

#include <numbers>

#include "audio_file.h"
#include "resampler.h"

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

void enhance_segments(AudioReader& reader, WavWriter& writer, const Enhancer& enhancer) {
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

void enhance_stream(AudioReader& reader, WavWriter& writer, const Enhancer& enhancer) {
  const int64_t chunk = enhancer.chunk_samples.value_or(enhancer.rate);
  Resampler to_model(reader.channels(), reader.rate(), enhancer.rate);
  Resampler to_file(reader.channels(), enhancer.rate, reader.rate());
  Tensor unsent;
  int64_t unwritten = 0;
  for (bool last = false; !last;) {
    const Tensor block =
        reader.read(std::max(reader.rate(), chunk * reader.rate() / enhancer.rate));
    TORCH_CHECK(reader.position() > 0, "it has no samples");
    last = block.size(1) == 0;
    unwritten += block.size(1);
    append(unsent, to_model.push(block, last));
    std::vector<Tensor> results = {block.slice(1, 0, 0)};
    for (; unsent.size(1) >= (last ? 1 : chunk); unsent = unsent.slice(1, chunk)) {
      results.push_back(enhancer.stream->push(unsent.slice(1, 0, chunk)));
    }
    if (last) {
      results.push_back(enhancer.stream->finish());
    }
    const Tensor enhanced = to_file.push(torch::cat(results, 1), last);
    writer.write(last ? fit_length(enhanced, unwritten) : enhanced);
    unwritten -= enhanced.size(1);
  }
}

}  // namespace

EnhancedFile enhance_file(trainer::Prediction& prediction, const Enhancer& enhancer) {
  std::optional<AudioReader> reader;
  try {
    reader.emplace(prediction.input());
  } catch (const BadAudio&) {
    if (has_audio_extension(prediction.input().native())) {
      throw;
    }
    return {};
  }
  WavWriter writer(prediction.output(".wav"), *reader);
  (enhancer.stream == nullptr ? enhance_segments : enhance_stream)(*reader, writer, enhancer);
  reader->require_end();
  writer.close();
  return {.seconds = static_cast<double>(reader->position()) / static_cast<double>(reader->rate()),
          .flaw = reader->flaw()};
}

}  // namespace speech
