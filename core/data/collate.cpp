#include "core/data/collate.h"

#include <ATen/ATen.h>

#include <stdexcept>

namespace trainer::core {
namespace {

std::string layout_of(const Batch& sample) {
  std::string text;
  for (const auto& [name, tensor] : sample.tensors()) {
    text += c10::str(text.empty() ? "" : ", ", name, " ", tensor.scalar_type(), tensor.sizes());
  }
  for (const auto& [name, values] : sample.texts()) {
    text += c10::str(text.empty() ? "" : ", ", name, " text");
  }
  return text;
}

bool stackable(const Batch& first, const Batch& other) {
  return first.tensors().size() == other.tensors().size() &&
         first.texts().size() == other.texts().size() &&
         std::ranges::all_of(first.tensors(), [&](const auto& entry) {
           const auto& [name, tensor] = entry;
           return other.contains(name) && other[name].sizes() == tensor.sizes() &&
                  other[name].dtype() == tensor.dtype();
         });
}

}  // namespace

Batch stack_samples(std::span<const Batch> samples, std::span<const std::int64_t> indices) {
  const Batch& first = samples.front();
  for (std::size_t at = 1; at < samples.size(); ++at) {
    if (!stackable(first, samples[at])) {
      throw std::runtime_error(
          c10::str("samples ", indices.front(), " (", layout_of(first), ") and ", indices[at], " (",
                   layout_of(samples[at]),
                   ") cannot be stacked\nmake them alike, give each rank batches of one sample, "
                   "or implement trainer::Collates"));
    }
  }
  Batch batch;
  for (const auto& entry : first.tensors()) {
    std::vector<at::Tensor> parts;
    for (const Batch& sample : samples) {
      parts.push_back(sample[entry.first]);
    }
    batch.set(entry.first, at::stack(parts));
  }
  for (const auto& entry : first.texts()) {
    std::vector<std::string> joined;
    for (const Batch& sample : samples) {
      std::ranges::copy(sample.text(entry.first), std::back_inserter(joined));
    }
    batch.set_text(entry.first, std::move(joined));
  }
  return batch;
}

}  // namespace trainer::core
