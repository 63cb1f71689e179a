#include "core/train/validation.h"

#include <c10/util/ScopeExit.h>

#include "core/base/error_context.h"
#include "core/base/text.h"
#include "core/data/skip_limit.h"
#include "core/log/metric_sums.h"

namespace trainer::core {
namespace {

Scores scores_of(const Metric& metric, const MetricSums& sums, const Group& group) {
  Scores scores = metric.summarize(means_of(sums.merged(group)));
  if (const auto* summarizer = dynamic_cast<const SummarizesTensors*>(&metric)) {
    if (const Batch merged = sums.merged_tensors(group); !merged.tensors().empty()) {
      scores.merge(summarizer->summarize_tensors(merged));
    }
  } else if (sums.has_tensors()) {
    throw std::logic_error(
        "it sums or gathers tensors, so it must derive from trainer::SummarizesTensors");
  }
  return scores;
}

/// Stands behind trainer::EvalStep, and adds up what the trainer and the metrics report.
class Scorer : public detail::EvalStepHost, private detail::SumsHost {
 public:
  Scorer(const Components& components, Named<Labelled<Metric>> metrics,
         MetricsLogger::Validation& logged)
      : components_(&components),
        metrics_(std::move(metrics)),
        sums_(&logged.sums),
        media_(&logged.media),
        metric_sums_(metrics_.size()) {}

  void run_step(const MicroBatch& part) {
    part_ = &part;
    EvalStep step(*this);
    guarded(components_->trainer.label, [&] { components_->trainer.component->eval_step(step); });
  }

  Scores merged(const Group& group) const {
    Scores scores = means_of(sums_->merged(group));
    for (std::size_t index = 0; const auto& entry : metrics_) {
      const Labelled<Metric>& metric = entry.second;
      const MetricSums& sums = metric_sums_[index++];
      for (const auto& [part, value] :
           guarded(metric.label, [&] { return scores_of(*metric.component, sums, group); })) {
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
    for (std::size_t index = 0; const auto& entry : metrics_) {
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
  Named<Labelled<Metric>> metrics_;
  const MicroBatch* part_ = nullptr;
  RunningSums* sums_;
  MediaLog* media_;
  std::vector<MetricSums> metric_sums_;
};

/// `skipped` holds the indices of all ranks.
void record_skipped(const RankContext& rank, const DataSource& source,
                    std::vector<std::int64_t> skipped, Evaluation& evaluation) {
  check_skipped_files(source);
  if (skipped.empty()) {
    return;
  }
  evaluation.skipped_samples = std::ssize(skipped);
  if (const std::string problem = past_skip_limit(
          source,
          {.what = "samples", .skipped = std::ssize(skipped), .total = source.sampler.epoch_size});
      !problem.empty()) {
    throw SharedError(problem);
  }
  std::ranges::sort(skipped);
  evaluation.skipped = fmt::format("{} {}", skipped.size(), Checksum::of(dump(skipped)).crc);
  rank.log.warn_once(fmt::format("the validation's scores leave out {} that could not be used",
                                 counted(std::ssize(skipped), "sample")));
}

}  // namespace

Scores Evaluation::logged_values() const {
  Scores values = scores;
  if (skipped_samples > 0) {
    values[kSkippedSamples] = static_cast<double>(skipped_samples);
  }
  return values;
}

void try_validation_batch(const RankContext& rank, const Components& components, DataSource source,
                          MetricsLogger::Validation& logged,
                          const std::function<bool(const Component*)>& takes_part) {
  auto metrics = components.metrics;
  std::erase_if(metrics, [&](const auto& entry) { return !takes_part(entry.second.component); });
  Scorer scorer(components, std::move(metrics), logged);
  source.workers = 0;
  if (const MicroBatch part = DataLoader(source, /*epoch=*/0, /*offset=*/0).next(); !part.empty()) {
    const Autocast autocast(rank.runtime.device, rank.runtime.eval_precision);
    scorer.run_step(part);
  }
}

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
  Scorer scorer(components, components.metrics, logged);
  logger.begin_validation(logged);
  const auto on_error = c10::make_scope_exit([&] { logger.end_validation(); });
  DataLoader loader(components.validation.value(), /*epoch=*/0, /*offset=*/0);
  const std::int64_t batches = std::min(loader.remaining(), max_batches);
  std::int64_t done = 0;
  std::int64_t samples = 0;
  std::vector<std::int64_t> skipped;
  for (; done < batches && !requests.interrupted(); ++done) {
    logger.show_progress({.phase = host::kValidationPhase, .done = done, .total = batches});
    const MicroBatch part = loader.next();
    std::ranges::copy(part.skipped, std::back_inserter(skipped));
    if (!part.empty()) {
      const Autocast autocast(rank.runtime.device, rank.runtime.eval_precision);
      scorer.run_step(part);
      samples += std::ssize(part.indices);
    }
  }
  logger.end_validation();
  logger.show_progress({.phase = host::kValidationPhase, .done = batches, .total = batches});
  components.fire(Event::kValidationEnd);

  Evaluation evaluation;
  const Json own = done == batches ? Json::array({samples, std::exchange(skipped, {})}) : Json();
  for (const Json& counts : rank.group.all_gather(own)) {
    if (counts.is_null()) {
      return std::nullopt;
    }
    evaluation.samples += counts[0].get<std::int64_t>();
    std::ranges::copy(counts[1].get<std::vector<std::int64_t>>(), std::back_inserter(skipped));
  }
  record_skipped(rank, components.validation.value(), std::move(skipped), evaluation);
  evaluation.scores = scorer.merged(rank.group);
  components.channels_last.check(rank.group);
  logger.publish(logged.media);
  return evaluation;
}

}  // namespace trainer::core
