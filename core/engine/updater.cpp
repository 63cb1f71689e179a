#include "core/engine/updater.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "core/base/guard.h"
#include "core/dist/sync_batch_norm.h"
#include "core/engine/models.h"
#include "core/engine/number.h"

namespace trainer::core {
namespace {

/// The places in an update's tensor of numbers. Those before the norm are summed across ranks.
enum Place : std::uint8_t { kWeight, kWeightedLoss, kAttention, kGradientNorm, kLossScale };

/// As in PyTorch's clip_grad_norm_.
constexpr double kClipEpsilon = 1e-6;

/// Without the fast kernels, a CPU keeps its numbers as a GPU does, which lets tests cover that.
bool has_plain_numbers(const Runtime& runtime) { return runtime.kernels.layers; }

}  // namespace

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

UpdateNumbers Update::numbers() const {
  if (copied_) {
    copied_->synchronize();
  }
  const auto* values = numbers_.const_data_ptr<float>();
  return {.weight = values[kWeight],
          .weighted_loss = values[kWeightedLoss],
          .attention = values[kAttention] != 0,
          .gradient_norm = values[kGradientNorm],
          .loss_scale = values[kLossScale]};
}

Updater::Updater(const Run& run, std::string name, Labelled<Optimizer> optimizer,
                 Labelled<Scheduler> scheduler, NamedTensors parameters, std::optional<double> clip)
    : run_(&run),
      name_(std::move(name)),
      optimizer_(std::move(optimizer)),
      scheduler_(std::move(scheduler)),
      parameters_(std::move(parameters)),
      clip_(clip),
      backward_(values_of(parameters_), run.group, kGradientNorm,
                run.settings().trainer.train.bucket_cap_mb),
      backward_label_("the backward pass for " + optimizer_.label) {
  if (run.runtime.precision == at::kHalf) {
    loss_scale_.emplace(run.settings().trainer.train, run.runtime.device);
  }
}

at::Tensor Updater::backpropagate(std::span<const MicroBatch> parts, const Closure& closure,
                                  bool attention, double samples, std::vector<LossValue>& losses) {
  const at::Device device = run_->runtime.device;
  const bool plain = has_plain_numbers(run_->runtime);
  Number weight;
  Number weighted_loss;
  // Each backward pass but the last waits for the next micro-batch, since only the last reduces.
  at::Tensor mean;
  at::Tensor share;
  backward_.begin();
  for (const MicroBatch& part : parts) {
    if (part.empty() && !run_->syncs_batch_norm()) {
      continue;
    }
    if (mean.defined()) {
      guarded(backward_label_, [&] { backward_.accumulate(mean, share); });
    }
    LossValue loss = [&] {
      const Autocast autocast(run_->runtime);
      std::optional<SyncBatchNorm> sync;
      if (run_->syncs_batch_norm()) {
        sync.emplace(run_->group, part.presence);
      }
      return closure(part.batch);
    }();
    if (part.presence < 1 && loss.weight.defined()) {
      loss.weight = loss.weight * part.presence;
    }
    loss = normalized(std::move(loss), std::ssize(part.indices));
    // Dividing by the samples keeps gradients at their usual size; `update` corrects the rest.
    const Number own_weight(loss.weight, plain);
    share = (own_weight / samples).tensor(device);
    if (loss_scale_) {
      share *= loss_scale_->factor();
      loss.mean = loss.mean.to(at::kFloat);
    }
    mean = std::exchange(loss.mean, loss.mean.detach().to(at::kFloat));
    weight = weight + own_weight;
    weighted_loss = weighted_loss + Number(loss.mean, plain) * own_weight;
    if (!part.empty()) {
      losses.push_back(std::move(loss));
    }
  }
  const at::Tensor totals = Number::row_of({weight, weighted_loss, attention ? 1.0 : 0.0}, device);
  // Where ranks use different parameters, buckets would fall between BatchNorm's sums in another
  // order on each. So they wait until the pass is over.
  if (run_->syncs_batch_norm()) {
    guarded(backward_label_, [&] { backward_.accumulate(std::exchange(mean, {}), share); });
  }
  return guarded(backward_label_, [&] { return backward_.finish(mean, share, totals); });
}

std::vector<at::Tensor> Updater::gradients() {
  std::vector<at::Tensor> gradients;
  for (const auto& [name, parameter] : parameters_) {
    if (const at::Tensor& gradient = parameter.grad(); gradient.defined()) {
      if (gradient.is_sparse()) {
        fail("{} has a sparse gradient, which is not supported; turn its sparse option off", name);
      }
      gradients.push_back(gradient);
    }
  }
  if (gradients.empty() && !std::exchange(warned_of_no_gradients_, true)) {
    run_->log.warn_once(fmt::format(
        "no gradient reached any parameter of {}; is the loss detached?", optimizer_.label));
  }
  return gradients;
}

double Updater::rate_factor() const {
  if (scheduler_.component == nullptr) {
    return 1;
  }
  const double factor =
      guarded(scheduler_.label, [&] { return scheduler_.component->factor(run_->progress()); });
  if (!std::isfinite(factor) || factor < 0) {
    fail("{} gave the factor {} at step {}", scheduler_.label, factor, run_->position.step + 1);
  }
  return factor;
}

void Updater::apply(const std::vector<at::Tensor>& gradients, double factor,
                    const at::Tensor& divisor, const at::Tensor& skip) const {
  guarded(optimizer_.label, [&] {
    if (auto* fused = dynamic_cast<FusesStep*>(optimizer_.component)) {
      fused->fused_step(factor, divisor, skip);
    } else if (skip.item<float>() == 0) {
      at::_foreach_div_(gradients, divisor);
      optimizer_.component->step(factor);
    }
  });
}

Update Updater::update(std::span<const MicroBatch> parts, const Closure& closure, bool attention) {
  double samples = 0;
  for (const MicroBatch& part : parts) {
    samples += static_cast<double>(part.global_size);
  }
  std::vector<LossValue> losses;
  const at::Tensor totals = backpropagate(parts, closure, attention, samples, losses);

  const at::NoGradGuard no_grad;
  const at::Device device = run_->runtime.device;
  const bool plain = has_plain_numbers(run_->runtime);
  const Number weight(totals, kWeight, plain);
  const Number weighted_loss(totals, kWeightedLoss, plain);
  const Number scale = loss_scale_ ? Number(loss_scale_->factor().clone(), plain) : Number();
  const double factor = rate_factor();
  Number norm;
  if (const std::vector<at::Tensor> all = gradients(); !all.empty()) {
    Number divisor = loss_scale_ ? weight / samples * scale : weight / samples;
    norm = Number::norm_of(all, plain) / divisor;
    if (clip_) {
      divisor = divisor * ((norm + kClipEpsilon) / *clip_).at_least(1);
    }
    // A weight of zero makes the norm a NaN.
    apply(all, factor, divisor.tensor(device),
          (norm + weighted_loss).is_not_finite().tensor(device));
    if (loss_scale_) {
      loss_scale_->update(~norm.tensor(device).isfinite() & totals[kWeightedLoss].isfinite() &
                          totals[kWeight].ne(0));
    }
  }
  return {
      name_, optimizer_.component->rate() * factor, std::move(losses),
      Number::row_of({weight, weighted_loss, {totals, kAttention, plain}, norm, scale}, device)};
}

}  // namespace trainer::core
