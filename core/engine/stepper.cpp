#include "core/engine/stepper.h"

#include "core/base/guard.h"
#include "core/engine/non_finite.h"

namespace trainer::core {
namespace {

constexpr std::int64_t kMaxSkippedInARow = 100;

}  // namespace

Stepper::Stepper(Run& run, Assembly& assembly)
    : run_(&run),
      assembly_(&assembly),
      skips_(run.settings().trainer.train.on_non_finite == "skip") {}

bool Stepper::has_request() const {
  return own_status().stop_signal != 0 || own_status().save_signal || !run_->stop_request.empty();
}

void Stepper::optimize(detail::OptimizerHost& optimizer, const Closure& closure) {
  StepRecord& step = pending_.back();
  step.updates.push_back(
      dynamic_cast<Updater&>(optimizer).update(step.parts, closure, has_request()));
}

void Stepper::step(std::vector<MicroBatch> parts) {
  run_->reseed(Stream::kStep);
  if (run_->settings().trainer.train.broadcast_buffers) {
    run_->group.broadcast(values_of(assembly_->models.buffers()));
  }
  assembly_->fire(Event::kStepStart);
  if (skips_) {
    clean_buffers_.clear();
    for (const auto& buffer : assembly_->models.buffers()) {
      clean_buffers_.push_back(buffer.second.detach().clone());
    }
  }
  pending_.push_back({.step = run_->position.step + 1, .parts = std::move(parts), .updates = {}});
  TrainStep step(*this);
  guarded(assembly_->trainer.label, [&] { assembly_->trainer.component->train_step(step); });
  // Requests travel with gradients, so a step without any has to ask.
  attention_ = attention_ || pending_.back().updates.empty();

  advance(pending_.back().parts);
  settle_all_but(run_->runtime.device.is_cpu() || !clean_buffers_.empty() ? 0 : 1);
  assembly_->fire(Event::kStepEnd);
  ++own_status().ticks;
}

void Stepper::advance(const std::vector<MicroBatch>& parts) {
  Position& position = run_->position;
  for (const MicroBatch& part : parts) {
    position.offset += part.global_size;
    position.samples += part.global_size;
  }
  ++position.step;
  position.validated = false;
  if (assembly_->training.value().sampler.batches_from(position.offset) == 0) {
    ++position.epoch;
    position.offset = 0;
  }
}

bool Stepper::take_attention() {
  return std::exchange(attention_, false) || (run_->group.size() == 1 && has_request());
}

void Stepper::settle_all_but(std::size_t unread) {
  for (; pending_.size() > unread; pending_.pop_front()) {
    const Update* bad = nullptr;
    double loss = 0;
    for (const Update& update : pending_.front().updates) {
      // NCCL's collectives return at once, so this is where a rank on a GPU waits for the others.
      own_status().waiting = run_->group.size() > 1;
      const UpdateNumbers numbers = update.numbers();
      own_status().waiting = false;
      attention_ = attention_ || numbers.attention;
      if (!numbers.finite() && !numbers.overflowed()) {
        bad = bad == nullptr ? &update : bad;
      } else if (numbers.weight != 0) {
        record(update, numbers);
        loss += numbers.weighted_loss / numbers.weight;
      }
    }
    if (bad != nullptr) {
      on_non_finite(pending_.front(), *bad);
    } else {
      skipped_in_a_row_ = 0;
      latest_loss_ = loss;
    }
  }
}

void Stepper::record(const Update& update, const UpdateNumbers& numbers) {
  const std::string suffix = assembly_->updaters.size() > 1 ? "/" + update.optimizer : "";
  rates_["lr" + suffix] = update.rate;
  if (numbers.loss_scale != 0) {
    rates_["loss_scale" + suffix] = numbers.loss_scale;
  }
  if (run_->group.is_main()) {
    run_->unlogged.add("loss" + suffix, numbers.weighted_loss, numbers.weight);
    if (!numbers.overflowed()) {
      run_->unlogged.add("grad_norm" + suffix, numbers.gradient_norm, 1);
    }
  }
  for (const LossValue& loss : update.losses) {
    add_terms(run_->unlogged, "loss" + suffix, loss);
  }
}

void Stepper::on_non_finite(const StepRecord& step, const Update& update) {
  const std::string problem = explain_non_finite(step, update, run_->group);
  if (!skips_) {
    throw SharedError(problem +
                      "\nthe update was not applied; to go on past such steps, set "
                      "trainer.train.on_non_finite = \"skip\"");
  }
  if (++skipped_in_a_row_ >= kMaxSkippedInARow) {
    throw SharedError(
        fmt::format("{}\nthat makes {} such steps in a row, so skipping will not help", problem,
                    skipped_in_a_row_));
  }
  ++run_->position.skipped_steps;
  run_->log.warn_once(problem + "; the update was skipped");
  // The forward pass has already fed the bad numbers to BatchNorm's statistics.
  const at::NoGradGuard no_grad;
  const NamedTensors buffers = assembly_->models.buffers();
  for (std::size_t index = 0; index < clean_buffers_.size(); ++index) {
    buffers.at(index).second.copy_(clean_buffers_[index]);
  }
}

}  // namespace trainer::core
