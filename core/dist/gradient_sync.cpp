#include "core/dist/gradient_sync.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

namespace trainer::core {

void GradientSync::zero_grad() {
  for (const at::Tensor& parameter : parameters_) {
    parameter.mutable_grad().reset();
  }
}

void GradientSync::accumulate(const at::Tensor& loss, const at::Tensor& weight) {
  backward(loss, weight, parameters_);
}

at::Tensor GradientSync::finish(const at::Tensor& loss, const at::Tensor& weight,
                                const at::Tensor& totals) {
  accumulate(loss, weight);
  return totals;
}

void GradientSync::backward(const at::Tensor& loss, const at::Tensor& weight,
                            const std::vector<at::Tensor>& inputs,
                            const std::function<at::Tensor()>& second_root) {
  // A parameter that a callback froze is simply unused, but autograd refuses it as an input.
  std::vector<at::Tensor> frozen;
  for (const at::Tensor& parameter : parameters_) {
    if (!parameter.requires_grad()) {
      frozen.push_back(parameter.requires_grad_(true));
    }
  }
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> weights;
  if (loss.defined() && loss.requires_grad()) {
    roots.push_back(loss);
    weights.push_back(weight.to(loss.scalar_type()));
  }
  if (second_root) {
    weights.push_back(at::zeros_like(roots.emplace_back(second_root())));
  }
  if (!roots.empty()) {
    torch::autograd::backward(roots, weights, /*retain_graph=*/false, /*create_graph=*/false,
                              inputs);
  }
  for (const at::Tensor& parameter : frozen) {
    parameter.requires_grad_(false);
  }
}

}  // namespace trainer::core
