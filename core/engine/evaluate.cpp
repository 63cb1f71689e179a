#include "core/engine/evaluate.h"

#include "core/base/guard.h"
#include "core/base/text.h"

namespace trainer::core {
namespace {

class Scorer : public detail::EvalStepHost, private detail::SumsHost {
 public:
  Scorer(const Assembly& assembly, SumTable& sums, Exhibits& exhibits)
      : assembly_(&assembly),
        sums_(&sums),
        exhibits_(&exhibits),
        metric_sums_(assembly.metrics.size()) {}

  void run_step(const MicroBatch& part) {
    part_ = &part;
    EvalStep step(*this);
    guarded(assembly_->trainer.label, [&] { assembly_->trainer.component->eval_step(step); });
  }

  Scores merged(const Group& group) const {
    Scores scores = means_of(sums_->merged(group));
    for (std::size_t index = 0; const auto& entry : assembly_->metrics) {
      const Labelled<Metric>& metric = entry.second;
      const Scores means = means_of(metric_sums_[index++].merged(group));
      for (const auto& [part, value] :
           guarded(metric.label, [&] { return metric.component->summarize(means); })) {
        scores[part.empty() ? entry.first : c10::str(entry.first, "/", part)] = value;
      }
    }
    const auto* summarizer = dynamic_cast<const Summarizes*>(assembly_->trainer.component);
    return summarizer == nullptr
               ? scores
               : guarded(assembly_->trainer.label, [&] { return summarizer->summarize(scores); });
  }

  const Batch& batch() const override { return part_->batch; }
  detail::SumsHost& sums() override { return *this; }
  void add_sample(std::string_view name, const Scores& scores) override {
    exhibits_->add_sample(name, scores);
  }

  void add_loss(const LossValue& given) override {
    const LossValue loss = normalized(given, std::ssize(part_->indices));
    sums_->add("loss", loss.mean.to(at::kDouble) * loss.weight, loss.weight);
    add_terms(*sums_, "loss", loss);
  }

  void score(const Batch& output) override {
    for (std::size_t index = 0; const auto& entry : assembly_->metrics) {
      Sums sums(metric_sums_[index++]);
      guarded(entry.second.label, [&] { entry.second.component->update(output, batch(), sums); });
    }
  }

 private:
  void add(std::string_view name, const at::Tensor& total, const at::Tensor& count) override {
    refuse_host_name(name);
    sums_->add(name, total, count);
  }

  const Assembly* assembly_;
  const MicroBatch* part_ = nullptr;
  SumTable* sums_;
  Exhibits* exhibits_;
  std::vector<SumTable> metric_sums_;
};

bool is_detail(const std::string& name) { return std::ranges::count(name, '/') > 1; }

}  // namespace

std::string Evaluation::to_string() const {
  std::string text;
  for (const auto& [name, value] : scores) {
    if (!is_detail(name)) {
      text.insert(name == "loss" ? 0 : text.size(), fmt::format("{} {:#.4g}  ", name, value));
    }
  }
  return fmt::format("{}({})", text, counted(samples, "sample"));
}

std::string Evaluation::details() const {
  std::string text;
  for (const auto& [name, value] : scores) {
    if (is_detail(name)) {
      text += fmt::format("\n  {} {:#.4g}", name, value);
    }
  }
  return text;
}

std::optional<Evaluation> evaluate(Run& run, Assembly& assembly, std::int64_t max_batches) {
  // Each rank has gathered its own BatchNorm statistics, and rank 0's are the ones that are saved.
  run.group.broadcast(values_of(assembly.models.buffers()));
  // The same draws in every validation, so that its scores compare.
  run.runtime.seed(random_for(run.seed(), Stream::kValidation, 0, run.group.rank()).bits());
  const Evaluating evaluating(assembly.models);
  assembly.fire(Event::kValidationStart);

  run.scoring.clear();
  run.exhibits = {};
  run.is_scoring = true;
  Scorer scorer(assembly, run.scoring, run.exhibits);
  Loader loader(assembly.validation.value(), /*epoch=*/0, /*offset=*/0);
  const std::int64_t batches = std::min(loader.remaining(), max_batches);
  std::int64_t done = 0;
  std::int64_t samples = 0;
  Throttle redraw(std::chrono::milliseconds(100));
  for (; done < batches && own_status().stop_signal == 0; ++done) {
    if (run.group.is_main() && redraw.ready()) {
      run.log.console().set_status(fmt::format("validating {}/{}", done, batches));
    }
    if (const MicroBatch part = loader.next(); !part.empty()) {
      const Autocast autocast(run.runtime);
      scorer.run_step(part);
      samples += std::ssize(part.indices);
    }
  }
  run.is_scoring = false;
  run.log.console().set_status("");
  assembly.fire(Event::kValidationEnd);

  Evaluation evaluation;
  for (const Json& count : run.group.exchange(done == batches ? Json(samples) : Json())) {
    if (count.is_null()) {
      return std::nullopt;
    }
    evaluation.samples += count.get<std::int64_t>();
  }
  evaluation.scores = scorer.merged(run.group);
  std::exchange(run.exhibits, {}).publish(run.group, run.history, run.position.step);
  return evaluation;
}

}  // namespace trainer::core
