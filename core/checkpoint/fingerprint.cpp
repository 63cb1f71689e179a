#include "core/checkpoint/fingerprint.h"

#include <ATen/ATen.h>

#include "core/checkpoint/manifest.h"

namespace trainer::core {
namespace {

/// A sum of mixed pairs of a word and its position, in arithmetic that wraps around.
at::Tensor hash_on_device(const at::Tensor& tensor) {
  // The odd multipliers of SplitMix64.
  constexpr auto kPosition = static_cast<std::int64_t>(0x9E3779B97F4A7C15U);
  constexpr auto kFirst = static_cast<std::int64_t>(0xBF58476D1CE4E5B9U);
  constexpr auto kSecond = static_cast<std::int64_t>(0x94D049BB133111EBU);
  // It bounds the memory of the temporaries.
  constexpr std::int64_t kWordsAtOnce = 1 << 22;

  const at::Tensor words = tensor.detach().contiguous().view(-1).view(
      tensor.element_size() % 4 == 0 ? at::kInt : at::kByte);
  at::Tensor sum = at::zeros({}, words.options().dtype(at::kLong));
  for (std::int64_t first = 0; first < words.numel(); first += kWordsAtOnce) {
    const std::int64_t end = std::min(first + kWordsAtOnce, words.numel());
    const at::Tensor mixed = at::arange(first, end, sum.options()).mul_(kPosition);
    mixed.add_(words.slice(0, first, end)).mul_(kFirst);
    mixed.bitwise_xor_(mixed.bitwise_right_shift(31)).mul_(kSecond);
    sum += mixed.bitwise_xor_(mixed.bitwise_right_shift(29)).sum();
  }
  return sum;
}

}  // namespace

std::string fingerprint(const TensorMap& tensors) {
  Checksum checksum;
  std::vector<at::Tensor> hashes;
  for (const auto& [name, tensor] : tensors) {
    checksum.add(c10::str(name, tensor.scalar_type(), tensor.sizes()));
    if (tensor.is_cpu()) {
      checksum.add(bytes_of(tensor.contiguous()));
    } else if (tensor.numel() > 0) {
      hashes.push_back(hash_on_device(tensor));
    }
  }
  if (!hashes.empty()) {
    checksum.add(bytes_of(at::stack(hashes).cpu()));
  }
  return c10::str(checksum.bytes, " ", checksum.crc);
}

}  // namespace trainer::core
