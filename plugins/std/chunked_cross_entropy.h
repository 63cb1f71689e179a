#pragma once

#include <torch/torch.h>

namespace standard {

/// The summed cross-entropy of logits [N, C], a few rows at a time and in fp32. LibTorch's own
/// holds up to five tensors of that size, which for a language model is much of a step's memory.
/// This one holds the logits and their gradient, both in the logits' type.
struct ChunkedCrossEntropy : torch::autograd::Function<ChunkedCrossEntropy> {
  using Context = torch::autograd::AutogradContext;

  /// Below this many logits, the memory does not matter.
  static constexpr int64_t kFewestLogits = int64_t{1} << 22U;

  static at::Tensor forward(Context* context, const at::Tensor& logits, const at::Tensor& target,
                            int64_t ignore_index) {
    context->save_for_backward({logits, target});
    context->saved_data["ignore_index"] = ignore_index;
    std::vector<at::Tensor> sums;
    for (int64_t first = 0, rows = rows_at_a_time(logits); first < logits.size(0); first += rows) {
      sums.push_back(at::nll_loss(logits.slice(0, first, first + rows).log_softmax(1, at::kFloat),
                                  target.slice(0, first, first + rows), {}, at::Reduction::Sum,
                                  ignore_index));
    }
    return at::stack(sums).sum();
  }

  static torch::autograd::variable_list backward(Context* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const at::Tensor& logits = saved[0];
    const at::Tensor counted =
        (saved[1] != context->saved_data["ignore_index"].toInt()).unsqueeze(1);
    const at::Tensor classes = saved[1].unsqueeze(1) * counted;
    const at::Tensor scales = gradients[0] * counted;
    const at::Tensor result = at::empty_like(logits);
    for (int64_t first = 0, rows = rows_at_a_time(logits); first < logits.size(0); first += rows) {
      const auto chunk = [&](const at::Tensor& all) { return all.slice(0, first, first + rows); };
      chunk(result).copy_((chunk(logits).softmax(1, at::kFloat) * chunk(scales))
                              .scatter_add_(1, chunk(classes), -chunk(scales)));
    }
    return {result, {}, {}};
  }

 private:
  /// On a CPU a chunk stays in the cache. A GPU needs larger ones to be busy.
  static int64_t rows_at_a_time(const at::Tensor& logits) {
    const int64_t elements =
        logits.is_cpu() ? int64_t{at::get_num_threads()} << 18U : int64_t{1} << 25U;
    return std::max<int64_t>(at::get_num_threads(), elements / logits.size(1));
  }
};

}  // namespace standard
