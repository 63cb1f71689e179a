#include "speech_set.h"

#include <torch/torch.h>

namespace speech {

using trainer::Batch;

Batch SpeechSet::make_sample(const at::Tensor& noisy, const at::Tensor& clean, const Label& label) {
  Batch sample{{"noisy", noisy},
               {"clean", clean},
               {"length", torch::scalar_tensor(noisy.numel(), torch::kLong)},
               {"position", torch::scalar_tensor(label.position, torch::kLong)}};
  sample.set_text("name", {label.name});
  sample.set_text("folder", {label.folder});
  return sample;
}

Batch SpeechSet::collate(std::span<const Batch> samples) const {
  Batch batch;
  for (const auto& [name, first] : samples.front().tensors()) {
    std::vector<at::Tensor> parts;
    for (const Batch& sample : samples) {
      parts.push_back(sample[name]);
    }
    batch.set(name, first.dim() == 0 ? torch::stack(parts)
                                     : torch::pad_sequence(parts, /*batch_first=*/true));
  }
  for (const auto& entry : samples.front().texts()) {
    std::vector<std::string> texts;
    for (const Batch& sample : samples) {
      texts.push_back(sample.text(entry.first).front());
    }
    batch.set_text(entry.first, std::move(texts));
  }
  return batch;
}

}  // namespace speech
