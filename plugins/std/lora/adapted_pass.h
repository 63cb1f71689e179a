#pragma once

// LibTorch's modules have no hooks, and an imported model has no modules. So adapters are applied
// in the dispatcher, to whichever operator is given a frozen weight.

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace standard {

/// A weight that is kept in 16 bits, or has an adapter, or both.
struct FrozenWeight {
  /// The name of its module, such as "layers.0.q_proj".
  std::string module;
  at::Tensor weight;
  /// Whether it is [inputs, outputs].
  bool is_transposed = false;
  /// PEFT's A, [rank, inputs, ...], and B, [outputs, rank, ...]. Both are undefined without one.
  at::Tensor down = {};
  at::Tensor up = {};

  bool has_adapter() const { return down.defined(); }
  /// In fp32 or wider, with `scale` times the adapter added.
  at::Tensor merged(double scale) const;
};

struct AdaptedPass {
  const std::vector<FrozenWeight>* weights;
  double scale = 1;
  double dropout = 0;
  /// If set, it hears how each adapter is applied.
  enum class Use : std::uint8_t { kProduct, kTransposedProduct, kEmbedding, kMerged };
  std::function<void(const FrozenWeight&, Use)> on_use = {};

  void run(const std::function<void()>& forward) const;
};

}  // namespace standard
