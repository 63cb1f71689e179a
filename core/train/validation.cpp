#include "core/train/validation.h"

#include <c10/util/ScopeExit.h>

#include "core/base/error_context.h"

namespace trainer::core {
namespace {

/// Stands behind trainer::EvalStep, and adds up what the trainer and the metrics report.
class Scorer : public detail::EvalStepHost, private detail::SumsHost {
 public:
  Scorer(const Components& components, MetricsLogger::Validation& logged)
      : components_(&components),
        sums_(&logged.sums),
        media_(&logged.media),
        metric_sums_(components.metrics.size()) {}

  void run_step(const MicroBatch& part) {
    part_ = &part;
    EvalStep step(*this);
    guarded(components_->trainer.label, [&] { components_->trainer.component->eval_step(step); });
  }

  Scores merged(const Group& group) const {
    Scores scores = means_of(sums_->merged(group));
    for (std::size_t index = 0; const auto& entry : components_->metrics) {
      const Labelled<Metric>& metric = entry.second;
      const Scores means = means_of(metric_sums_[index++].merged(group));
      for (const auto& [part, value] :
           guarded(metric.label, [&] { return metric.component->summarize(means); })) {
        scores[part.empty() ? entry.first : c10::str(entry.first, "/", part)] = value;
      }
    }
    const auto* summarizer = dynamic_cast<const Summarizes*>(components_->trainer.component);
    return summarizer == nullptr
               ? scores
               : guarded(components_->trainer.label, [&] { return summarizer->summarize(scores); });
  }

  const Batch& batch() const override { return part_->batch; }
  detail::SumsHost& sums() override { return *this; }
  void add_sample(std::string_view name, const Scores& scores) override {
    media_->add_sample_scores(name, scores);
  }

  void add_loss(const LossValue& given) override {
    const LossValue loss = normalized(given, std::ssize(part_->indices));
    sums_->add("loss", loss.mean.to(at::kDouble) * loss.weight, loss.weight);
    add_terms(*sums_, "loss", loss);
  }

  void score(const Batch& output) override {
    for (std::size_t index = 0; const auto& entry : components_->metrics) {
      Sums sums(metric_sums_[index++]);
      guarded(entry.second.label, [&] { entry.second.component->update(output, batch(), sums); });
    }
  }

 private:
  void add(std::string_view name, const at::Tensor& total, const at::Tensor& count) override {
    refuse_host_name(name);
    sums_->add(name, total, count);
  }

  const Components* components_;
  const MicroBatch* part_ = nullptr;
  RunningSums* sums_;
  MediaLog* media_;
  std::vector<RunningSums> metric_sums_;
};

}  // namespace

std::optional<Evaluation> run_validation(const RankContext& rank, Components& components,
                                         MetricsLogger& logger, const StopRequests& requests,
                                         std::int64_t max_batches) {
  // Each rank has gathered its own BatchNorm statistics, and rank 0's are the ones that are saved.
  rank.group.broadcast(values_of(components.models.buffers()));
  // Every validation draws the same random numbers, so that its scores can be compared.
  rank.reseed(Stream::kValidation, 0);
  const EvalMode eval_mode(components.models);
  components.fire(Event::kValidationStart);

  MetricsLogger::Validation logged;
  Scorer scorer(components, logged);
  logger.begin_validation(logged);
  const auto on_error = c10::make_scope_exit([&] { logger.end_validation(); });
  DataLoader loader(components.validation.value(), /*epoch=*/0, /*offset=*/0);
  const std::int64_t batches = std::min(loader.remaining(), max_batches);
  std::int64_t done = 0;
  std::int64_t samples = 0;
  for (; done < batches && !requests.interrupted(); ++done) {
    logger.show_progress({.phase = host::kValidationPhase, .done = done, .total = batches});
    if (const MicroBatch part = loader.next(); !part.empty()) {
      const Autocast autocast(rank.runtime);
      scorer.run_step(part);
      samples += std::ssize(part.indices);
    }
  }
  logger.end_validation();
  logger.show_progress({.phase = host::kValidationPhase, .done = batches, .total = batches});
  components.fire(Event::kValidationEnd);

  Evaluation evaluation;
  for (const Json& count : rank.group.all_gather(done == batches ? Json(samples) : Json())) {
    if (count.is_null()) {
      return std::nullopt;
    }
    evaluation.samples += count.get<std::int64_t>();
  }
  evaluation.scores = scorer.merged(rank.group);
  components.channels_last.check(rank.group);
  logger.publish(logged.media);
  return evaluation;
}

}  // namespace trainer::core
