#include "core/engine/updater.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "core/base/guard.h"
#include "core/dist/sync_batch_norm.h"
#include "core/engine/models.h"

namespace trainer::core {
namespace {

/// The places in an update's tensor of numbers. Those before the norm are summed across ranks.
enum Number : std::uint8_t { kWeight, kWeightedLoss, kAttention, kGradientNorm, kLossScale };

/// As in PyTorch's clip_grad_norm_.
constexpr double kClipEpsilon = 1e-6;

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
  const auto options = at::TensorOptions(run_->runtime.device).dtype(at::kFloat);
  at::Tensor weight = at::zeros({}, options);
  at::Tensor weighted_loss = at::zeros({}, options);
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
    share = loss.weight / samples;
    if (loss_scale_) {
      share *= loss_scale_->factor();
      loss.mean = loss.mean.to(at::kFloat);
    }
    mean = std::exchange(loss.mean, loss.mean.detach().to(at::kFloat));
    weight += loss.weight;
    weighted_loss += loss.mean * loss.weight;
    if (!part.empty()) {
      losses.push_back(std::move(loss));
    }
  }
  const at::Tensor totals =
      at::stack({weight, weighted_loss, at::scalar_tensor(attention, options)});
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

  // All of this stays in tensors, so that the host never waits for a device.
  const at::NoGradGuard no_grad;
  const double factor = rate_factor();
  at::Tensor norm = at::zeros({}, totals.options());
  const at::Tensor scale = loss_scale_ ? loss_scale_->factor().clone() : norm;
  if (const std::vector<at::Tensor> all = gradients(); !all.empty()) {
    at::Tensor divisor = totals[kWeight] / samples;
    if (loss_scale_) {
      divisor *= scale;
    }
    norm = at::linalg_vector_norm(at::stack(at::_foreach_norm(all))).to(at::kFloat) / divisor;
    if (clip_) {
      divisor *= ((norm + kClipEpsilon) / *clip_).clamp_min_(1);
    }
    // Times zero, only a NaN or an infinity is not zero. A weight of zero makes the norm a NaN.
    apply(all, factor, divisor, (norm + totals[kWeightedLoss]).mul_(0).ne_(0));
    if (loss_scale_) {
      loss_scale_->update(~norm.isfinite() & totals[kWeightedLoss].isfinite() &
                          totals[kWeight].ne(0));
    }
  }
  return {name_, optimizer_.component->rate() * factor, std::move(losses),
          at::cat({totals, at::stack({norm, scale})})};
}

}  // namespace trainer::core
