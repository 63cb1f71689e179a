#include "core/log/running_sums.h"

#include <ATen/ATen.h>

#include "core/config/settings.h"

namespace trainer::core {
namespace {

at::Tensor one_number(const at::Tensor& tensor, std::string_view what) {
  if (!tensor.defined() || tensor.numel() != 1) {
    throw std::invalid_argument(
        c10::str(what, " must be one number, not ",
                 tensor.defined() ? c10::str("a tensor of shape ", tensor.sizes()) : "undefined"));
  }
  return tensor.dim() == 0 ? tensor : tensor.reshape({});
}

}  // namespace

void RunningSums::add(std::string_view name, const at::Tensor& total, const at::Tensor& count) {
  const at::Tensor new_total = one_number(total, "a sum's total");
  const at::Tensor new_count = one_number(count, "a sum's count");
  if (total.is_cpu() && count.is_cpu()) {
    add(std::string(name), new_total.item<double>(), new_count.item<double>());
    return;
  }
  auto& sum = on_device_[std::string(name)];
  const auto increase = [](at::Tensor& kept, const at::Tensor& more) {
    const at::Tensor exact = more.detach().to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
    kept = kept.defined() ? kept + exact : exact;
  };
  increase(sum.first, new_total);
  increase(sum.second, new_count);
}

void RunningSums::add(const std::string& name, double total, double count) {
  auto& sum = on_host_[name];
  sum.first += total;
  sum.second += count;
}

void RunningSums::add(const Totals& totals) {
  for (const auto& [name, sum] : totals) {
    add(name, sum.first, sum.second);
  }
}

void RunningSums::clear() {
  on_host_.clear();
  on_device_.clear();
}

Totals RunningSums::local() const {
  RunningSums all;
  all.add(on_host_);
  for (const auto& [name, sum] : on_device_) {
    all.add(name, sum.first.item<double>(), sum.second.item<double>());
  }
  return all.on_host_;
}

Totals RunningSums::merged(const Group& group) const {
  RunningSums all;
  for (const Json& totals : group.all_gather(local())) {
    all.add(totals.get<Totals>());
  }
  return all.on_host_;
}

void refuse_host_name(std::string_view name) {
  if (is_host_name(name)) {
    throw std::invalid_argument(
        fmt::format("metrics.jsonl has its own \"{}\"; give this number another name", name));
  }
}

Scores means_of(const Totals& totals) {
  Scores means;
  for (const auto& [name, sum] : totals) {
    if (sum.second != 0) {
      means[name] = sum.first / sum.second;
    }
  }
  return means;
}

LossValue normalized(LossValue loss, std::int64_t samples) {
  loss.mean = one_number(loss.mean, "a loss's mean");
  const at::TensorOptions options = loss.mean.options().dtype(at::kFloat);
  if (!loss.weight.defined()) {
    loss.weight = at::scalar_tensor(samples, options);
  } else if (const at::Tensor weight = one_number(loss.weight, "a loss's weight").detach();
             weight.is_cpu() && !loss.mean.is_cpu()) {
    // A copy to a GPU would wait for it, and a kernel that fills in the number does not.
    loss.weight = at::scalar_tensor(weight.item(), options);
  } else {
    loss.weight = weight.to(options);
  }
  for (auto& term : loss.terms) {
    term.second = one_number(term.second, "a loss's term").detach();
  }
  return loss;
}

void add_terms(RunningSums& sums, const std::string& prefix, const LossValue& loss) {
  for (const auto& [name, term] : loss.terms) {
    sums.add(c10::str(prefix, "/", name), term.to(at::kDouble) * loss.weight, loss.weight);
  }
}

}  // namespace trainer::core
