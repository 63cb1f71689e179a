#include "core/train/updater.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "core/base/error_context.h"
#include "core/log/running_sums.h"
#include "core/plugin/runtime_plugins.h"
#include "core/train/deferred_scalar.h"

namespace trainer::core {
namespace {

/// The places in an update's tensor of numbers. Those before the norm are summed across ranks.
enum Place : std::uint8_t {
  kWeight,
  kWeightedLoss,
  kPendingRequest,
  kGradientNorm,
  kLossScale,
  kScaleCouldFall
};
static_assert(kGradientNorm == Updater::kSummedTotals);

/// As in PyTorch's clip_grad_norm_.
constexpr double kClipEpsilon = 1e-6;

}  // namespace

const host::FineTuningPlugin& fine_tuning_plugin() {
  return runtime_plugin<host::FineTuningPlugin>("fine_tuning");
}

Update::Update(std::string optimizer, double rate, std::vector<LossValue> losses,
               const at::Tensor& numbers)
    : optimizer(std::move(optimizer)),
      rate(rate),
      losses(std::move(losses)),
      numbers_(numbers.to(at::kCPU, /*non_blocking=*/true)) {
  if (const at::Device device = numbers.device(); !device.is_cpu()) {
    copied_.emplace(device.type())
        .record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
  }
}

UpdateResult Update::result() const {
  if (copied_) {
    copied_->synchronize();
  }
  const auto* values = numbers_.const_data_ptr<float>();
  return {.weight = values[kWeight],
          .weighted_loss = values[kWeightedLoss],
          .pending_request = values[kPendingRequest] != 0,
          .gradient_norm = values[kGradientNorm],
          .loss_scale = values[kLossScale],
          .scale_could_fall = values[kScaleCouldFall] != 0};
}

Updater::Updater(const RankContext& rank, Parts parts)
    : rank_(&rank),
      parts_(std::move(parts)),
      graphed_(GraphedGradients::make(rank, parts_.optimizer.label.text,
                                      parts_.gradient_sync->parameters())),
      backward_label_(rank.label("the backward pass for " + parts_.optimizer.label.text)) {
  if (rank.runtime.precision == at::kHalf) {
    grad_scaler_.emplace(rank.settings().trainer.train, rank.runtime.device);
  }
  if (rank.settings().trainer.train.recompute_activations) {
    recompute_ = fine_tuning_plugin().recompute_activations(rank.runtime.device);
  }
}

at::Tensor Updater::backpropagate(std::span<const MicroBatch> micro_batches, const Closure& closure,
                                  bool pending_request, double samples,
                                  std::vector<LossValue>& losses) {
  const at::Device device = rank_->runtime.device;
  const bool deferred = rank_->runtime.asynchronous;
  GradientSync& sync = *parts_.gradient_sync;
  DeferredScalar weight;
  DeferredScalar weighted_loss;
  // Each backward pass but the last waits for the next micro-batch, since only the last reduces.
  at::Tensor mean;
  at::Tensor share;
  sync.zero_grad();
  for (const MicroBatch& part : micro_batches) {
    if (part.rows == 0) {
      continue;
    }
    if (mean.defined()) {
      guarded(backward_label_, [&] { sync.accumulate(mean, share); });
    }
    LossValue loss = sync.forward(part.row_weight(), [&] {
      const Autocast autocast(device, rank_->runtime.precision);
      LossValue value;
      const auto pass = [&] { value = closure(part.batch); };
      recompute_ ? recompute_(pass) : pass();
      return value;
    });
    if (part.row_weight() < 1 && loss.weight.defined()) {
      loss.weight = loss.weight * part.row_weight();
    }
    loss = normalized(std::move(loss), std::ssize(part.indices));
    // Dividing by the samples keeps gradients at their usual size; `update` corrects the rest.
    const DeferredScalar own_weight(loss.weight, deferred);
    share = (own_weight / samples).tensor(device);
    if (grad_scaler_) {
      share *= grad_scaler_->multiplier();
      loss.mean = loss.mean.to(at::kFloat);
    }
    mean = std::exchange(loss.mean, loss.mean.detach().to(at::kFloat));
    weight = weight + own_weight;
    weighted_loss = weighted_loss + DeferredScalar(loss.mean, deferred) * own_weight;
    if (!part.empty()) {
      losses.push_back(std::move(loss));
    }
  }
  const at::Tensor totals =
      DeferredScalar::row_of({weight, weighted_loss, pending_request ? 1.0 : 0.0}, device);
  try {
    return guarded(backward_label_, [&] { return sync.finish(mean, share, totals); });
  } catch (const Error&) {
    refuse_sparse_gradients();  // The Reducer's own error names no parameter.
    throw;
  }
}

void Updater::refuse_sparse_gradients() const {
  for (const auto& [name, parameter] : parts_.parameters) {
    if (parameter.grad().defined() && parameter.grad().layout() != at::kStrided) {
      rank_->group.set_waiting(false);
      fail("{} has a sparse gradient, which is not supported; turn its sparse option off", name);
    }
  }
}

std::vector<at::Tensor> Updater::gradients() {
  refuse_sparse_gradients();
  std::vector<at::Tensor> gradients;
  for (const auto& entry : parts_.parameters) {
    if (const at::Tensor& gradient = entry.second.grad(); gradient.defined()) {
      gradients.push_back(gradient);
    }
  }
  if (gradients.empty() && !std::exchange(warned_of_no_gradients_, true)) {
    rank_->log.warn_once(
        fmt::format("no gradient reached any parameter of {}; is the loss detached?",
                    parts_.optimizer.label.text));
  }
  return gradients;
}

double Updater::rate_factor(const Progress& progress) const {
  if (parts_.scheduler.component == nullptr) {
    return 1;
  }
  const double factor =
      guarded(parts_.scheduler.label, [&] { return parts_.scheduler.component->factor(progress); });
  if (!std::isfinite(factor) || factor < 0) {
    fail("{} gave the factor {} at step {}", parts_.scheduler.label.text, factor,
         progress.step() + 1);
  }
  return factor;
}

void Updater::apply(const Gradients& gradients, double factor) const {
  const auto update = [&] {
    if (auto* fused = dynamic_cast<FusesStep*>(parts_.optimizer.component)) {
      fused->fused_step(factor, gradients.divisor, gradients.skip);
    } else if (gradients.skip.item<float>() == 0) {
      std::vector<at::Tensor> used = gradients.by_parameter;
      std::erase_if(used, std::not_fn(&at::Tensor::defined));
      at::_foreach_div_(used, gradients.divisor);
      parts_.optimizer.component->step(factor);
    }
  };
  guarded(parts_.optimizer.label,
          [&] { parts_.shard != nullptr ? parts_.shard->step(update) : update(); });
  if (parts_.shard != nullptr) {
    rank_->group.wait_for([&] { parts_.shard->broadcast(); });
  }
}

Gradients Updater::compute_gradients(std::span<const MicroBatch> micro_batches,
                                     const Closure& closure, bool pending_request) {
  double samples = 0;
  for (const MicroBatch& part : micro_batches) {
    samples += static_cast<double>(part.global_size);
  }
  Gradients result;
  const at::Tensor totals =
      backpropagate(micro_batches, closure, pending_request, samples, result.losses);
  for (const auto& entry : parts_.parameters) {
    result.by_parameter.push_back(entry.second.grad());
  }

  const at::NoGradGuard no_grad;
  const at::Device device = rank_->runtime.device;
  const bool deferred = rank_->runtime.asynchronous;
  const DeferredScalar weight(totals, kWeight, deferred);
  const DeferredScalar weighted_loss(totals, kWeightedLoss, deferred);
  const DeferredScalar scale =
      grad_scaler_ ? DeferredScalar(grad_scaler_->factor().clone(), deferred) : DeferredScalar();
  DeferredScalar norm;
  DeferredScalar could_fall;
  if (const std::vector<at::Tensor> all = gradients(); !all.empty()) {
    DeferredScalar divisor = weight / samples;
    if (grad_scaler_) {
      divisor = divisor * DeferredScalar(grad_scaler_->multiplier(), deferred);
    }
    norm = DeferredScalar::norm_of(all, deferred) / divisor;
    if (parts_.max_grad_norm) {
      divisor = divisor * ((norm + kClipEpsilon) / *parts_.max_grad_norm).at_least(1);
    }
    result.divisor = divisor.tensor(device);
    // A weight of zero makes the norm a NaN.
    result.skip = (norm + weighted_loss).is_not_finite().tensor(device);
    if (grad_scaler_) {
      const at::Tensor overflowed = ~norm.tensor(device).isfinite() &
                                    totals[kWeightedLoss].isfinite() & totals[kWeight].ne(0);
      could_fall = {grad_scaler_->update(overflowed, totals[kWeight] / samples), deferred};
    }
  }
  result.numbers = DeferredScalar::row_of(
      {weight, weighted_loss, {totals, kPendingRequest, deferred}, norm, scale, could_fall},
      device);
  return result;
}

Update Updater::update(std::span<const MicroBatch> micro_batches, const Closure& closure,
                       const Progress& progress, bool pending_request) {
  // A graph serves a single rank, which has nobody to tell of a request.
  Gradients gradients =
      graphed_ ? graphed_->run(micro_batches, closure,
                               [&](std::span<const MicroBatch> parts, const Closure& traced) {
                                 return compute_gradients(parts, traced, /*pending_request=*/false);
                               })
               : compute_gradients(micro_batches, closure, pending_request);
  const at::NoGradGuard no_grad;
  const double factor = rate_factor(progress);
  if (gradients.divisor.defined()) {
    apply(gradients, factor);
  }
  return {parts_.name, parts_.optimizer.component->rate() * factor, std::move(gradients.losses),
          gradients.numbers};
}

}  // namespace trainer::core
