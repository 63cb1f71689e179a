#include "output_layer_entropy.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/torch.h>

#include "../common/fused.h"
#include "widened.h"

namespace standard {
namespace {

using at::Tensor;

/// Each row's loss, and the gradient of their sum.
std::pair<Tensor, Tensor> entropy_and_gradient(const Tensor& logits, const Tensor& target) {
  if (const auto both =
          common::fused_results("trainer::cross_entropy_with_gradient", {logits, target});
      !both.empty()) {
    return {both[0], both[1]};
  }
  const Tensor logs = logits.log_softmax(1, at::promote_types(logits.scalar_type(), at::kFloat));
  // The rows that are ignored have been taken out, so no index may stand for them here.
  const Tensor losses = at::nll_loss(logs, target, {}, at::Reduction::None, INT32_MIN);
  return {losses, logs.exp_().scatter_(1, target.unsqueeze(1), -1, "add").to(logits.dtype())};
}

/// Products with a weight that may be narrower than the rows. It is widened at most once.
class WeightProducts {
 public:
  explicit WeightProducts(Tensor weight) : weight_(std::move(weight)) {}

  Tensor of(const Tensor& rows, bool transposed) {
    const auto matrix = [&] { return transposed ? weight_.t() : weight_; };
    if (Tensor result = common::fused("trainer::widening_product", {rows, matrix()});
        result.defined()) {
      return result;
    }
    weight_ = weight_.to(rows.dtype());
    return rows.mm(matrix());
  }

 private:
  Tensor weight_;
};

struct LinearCrossEntropy : torch::autograd::Function<LinearCrossEntropy> {
  using Context = torch::autograd::AutogradContext;

  /// `layer` is the input, the weight and perhaps the bias. `type` is that of the products.
  static Tensor forward(Context* context, at::TensorList layer, const Tensor& target,
                        at::ScalarType type) {
    // Neither autocast nor a recorder of activations has anything to do in here.
    const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
    const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                                 keys.excluded_ | c10::autocast_dispatch_keyset);
    const at::ScalarType wide = at::promote_types(type, at::kFloat);
    std::vector<Tensor> gradients;
    for (const Tensor& tensor : layer) {
      gradients.push_back(tensor.requires_grad() ? at::zeros(tensor.sizes(), wide) : Tensor());
    }
    WeightProducts products(layer[1]);
    const Tensor total = at::zeros({}, at::kDouble);
    const int64_t rows = rows_at_a_time(target.size(0), layer[1].size(0));
    for (int64_t first = 0; first < target.size(0); first += rows) {
      const auto chunk = [&](const Tensor& all) { return all.slice(0, first, first + rows); };
      const Tensor input = chunk(layer[0]).to(type);
      const Tensor logits = products.of(input, /*transposed=*/true);
      const auto [losses, slopes] =
          entropy_and_gradient(layer.size() > 2 ? logits.add_(layer[2]) : logits, chunk(target));
      total.add_(losses.sum(at::kDouble));
      if (gradients[0].defined()) {
        chunk(gradients[0]).copy_(products.of(slopes, /*transposed=*/false));
      }
      if (gradients[1].defined()) {
        type == wide ? gradients[1].addmm_(slopes.t(), input)
                     : gradients[1].add_(slopes.t().mm(input));
      }
      if (layer.size() > 2 && gradients[2].defined()) {
        gradients[2].add_(slopes.sum(0, /*keepdim=*/false, wide));
      }
    }
    context->save_for_backward(gradients);
    return total.to(wide);
  }

  static torch::autograd::variable_list backward(Context* context,
                                                 const torch::autograd::variable_list& factors) {
    TORCH_CHECK(!at::GradMode::is_enabled(), "a deferred output layer has no second derivative");
    std::vector<Tensor> gradients = context->get_saved_variables();
    // The weight's gradient can be as large as the logits, so it is copied only if it is needed
    // again.
    const bool is_reused = torch::autograd::get_current_graph_task_keep_graph();
    for (Tensor& gradient : gradients) {
      if (gradient.defined()) {
        gradient = is_reused ? gradient * factors[0] : gradient.mul_(factors[0]);
      }
    }
    // For `target` and `type`.
    gradients.resize(gradients.size() + 2);
    return gradients;
  }

 private:
  /// Equal chunks. With fewer rows, reading the weight for each would slow the products down.
  static int64_t rows_at_a_time(int64_t rows, int64_t classes) {
    const int64_t most = std::max<int64_t>(512, (int64_t{1} << 20U) / classes);
    return rows == 0 ? 1 : at::divup(rows, at::divup(rows, most));
  }
};

}  // namespace

Tensor logits_of(const trainer::OutputLayer& layer) {
  const auto& [input, weight, bias] = layer;
  return weight.dtype() == input.dtype() ? at::linear(input, weight, bias)
                                         : at::linear(input, widened(weight), widened(bias));
}

Tensor summed_cross_entropy(const trainer::OutputLayer& layer, const Tensor& target,
                            int64_t ignore_index) {
  const auto& [input, weight, bias] = layer;
  Tensor rows = input.flatten(0, -2);
  Tensor classes = target.flatten().contiguous();
  if (const Tensor counted = (classes != ignore_index).nonzero().squeeze(1);
      counted.numel() < classes.numel()) {
    rows = rows.index_select(0, counted);
    classes = classes.index_select(0, counted);
  }
  std::vector<Tensor> operands = {rows, weight};
  if (bias.defined()) {
    operands.push_back(bias);
  }
  const bool casts =
      at::autocast::is_autocast_enabled(at::kCPU) && input.scalar_type() != at::kDouble;
  return LinearCrossEntropy::apply(
      at::TensorList(operands), classes,
      casts ? at::autocast::get_autocast_dtype(at::kCPU) : input.scalar_type());
}

}  // namespace standard
