#include "core/train/step_runner.h"

#include <c10/util/ScopeExit.h>

#include "core/base/error_context.h"

namespace trainer::core {

StepRunner::StepRunner(const RankContext& rank, Components& components, MetricsLogger& logger,
                       std::function<bool()> has_request)
    : rank_(&rank),
      components_(&components),
      logger_(&logger),
      has_request_(std::move(has_request)),
      skips_(rank.settings().trainer.train.on_non_finite == "skip") {}

void StepRunner::run(std::vector<MicroBatch> micro_batches, const Progress& progress) {
  if (skips_) {
    clean_buffers_.clear();
    for (const auto& buffer : components_->models.buffers()) {
      clean_buffers_.push_back(buffer.second.detach().clone());
    }
  }
  progress_ = &progress;
  unread_.push_back({.step = progress.step() + 1, .micro_batches = std::move(micro_batches)});
  TrainStep step(*this);
  components_->in_train_step = true;
  const auto leave = c10::make_scope_exit([&] { components_->in_train_step = false; });
  guarded(components_->trainer.label, [&] { components_->trainer.component->train_step(step); });
  // Requests are sent with the gradients, so after a step without any, the ranks have to ask.
  pending_request_ = pending_request_ || unread_.back().updates.empty();
}

void StepRunner::optimize(detail::OptimizerHost& optimizer, const Closure& closure) {
  StepRecord& step = unread_.back();
  step.updates.push_back(dynamic_cast<Updater&>(optimizer).update(step.micro_batches, closure,
                                                                  *progress_, has_request_()));
}

bool StepRunner::take_pending_request() {
  return std::exchange(pending_request_, false) || (rank_->group.size() == 1 && has_request_());
}

std::int64_t StepRunner::read_results(bool wait) {
  // Buffers can be put back only before the next step changes them.
  const std::size_t left = !wait && rank_->runtime.asynchronous && clean_buffers_.empty() ? 1 : 0;
  std::int64_t skipped = 0;
  for (; unread_.size() > left; unread_.pop_front()) {
    const Update* bad = nullptr;
    double loss = 0;
    for (const Update& update : unread_.front().updates) {
      // A GPU's collectives return at once, so this is where its rank waits for the others.
      rank_->group.set_waiting(true);
      const UpdateResult result = update.result();
      rank_->group.set_waiting(false);
      pending_request_ = pending_request_ || result.pending_request;
      if (!result.finite() && !result.overflowed()) {
        bad = bad == nullptr ? &update : bad;
      } else if (result.weight != 0) {
        log_update(update, result);
        loss += result.weighted_loss / result.weight;
      }
    }
    if (bad != nullptr) {
      skip_or_throw(unread_.front(), *bad);
      ++skipped;
    } else {
      skipped_in_a_row_ = 0;
      latest_loss_ = loss;
    }
  }
  return skipped;
}

std::string StepRunner::suffix_of(const std::string& optimizer) const {
  return components_->updaters.size() > 1 ? "/" + optimizer : "";
}

std::vector<std::string> StepRunner::loss_names() const {
  std::vector<std::string> names;
  for (const Updater& updater : components_->updaters) {
    names.push_back("loss" + suffix_of(updater.name()));
  }
  return names;
}

void StepRunner::log_update(const Update& update, const UpdateResult& result) {
  const std::string suffix = suffix_of(update.optimizer);
  logger_->set_latest("lr" + suffix, update.rate);
  if (result.loss_scale != 0) {
    logger_->set_latest("loss_scale" + suffix, result.loss_scale);
  }
  RunningSums& sums = logger_->training_sums();
  // A result is already that of all ranks, so only one of them counts it.
  if (rank_->group.is_main()) {
    sums.add("loss" + suffix, result.weighted_loss, result.weight);
    if (!result.overflowed()) {
      sums.add("grad_norm" + suffix, result.gradient_norm, 1);
    }
  }
  for (const LossValue& loss : update.losses) {
    add_terms(sums, "loss" + suffix, loss);
  }
}

void StepRunner::skip_or_throw(const StepRecord& step, const Update& update) {
  // A view() that got a copy may be the real cause.
  components_->channels_last.check(rank_->group);
  const std::string problem = explain_non_finite(step, update, rank_->group);
  if (!skips_) {
    throw SharedError(problem +
                      "\nthe update was not applied; to go on past such steps, set "
                      "trainer.train.on_non_finite = \"skip\", and resume with -R");
  }
  constexpr std::int64_t kMaxSkippedInARow = 100;
  if (++skipped_in_a_row_ >= kMaxSkippedInARow) {
    throw SharedError(
        fmt::format("{}\nthat makes {} such steps in a row, so skipping will not help", problem,
                    skipped_in_a_row_));
  }
  rank_->log.warn_once(problem + "; the update was skipped");
  // The forward pass has already fed the bad numbers to BatchNorm's statistics.
  const at::NoGradGuard no_grad;
  const NamedTensors buffers = components_->models.buffers();
  for (std::size_t index = 0; index < clean_buffers_.size(); ++index) {
    buffers.at(index).second.copy_(clean_buffers_[index]);
  }
}

}  // namespace trainer::core
