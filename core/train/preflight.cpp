#include "core/train/preflight.h"

#include <c10/util/ScopeExit.h>

#include "core/base/error_context.h"
#include "core/base/text.h"
#include "core/train/validation.h"

namespace trainer::core {
namespace {

constexpr const char* kOrigin =
    "\nthis came from the first validation batch, which is tried before training starts";

bool is_stateless(const Component* component) {
  return dynamic_cast<const Stateless*>(component) != nullptr;
}

/// Models, losses and datasets are functions of their input, unless they say otherwise.
bool can_try_a_batch(const Components& components) {
  return is_stateless(components.trainer.component) &&
         std::ranges::none_of(components.instances, [](const ComponentInstance& instance) {
           const Kind kind = instance.definition->kind;
           const Component* component = instance.component.get();
           return (kind == Kind::kModel || kind == Kind::kLoss || kind == Kind::kDataset) &&
                  (dynamic_cast<const Stateful*>(component) != nullptr ||
                   dynamic_cast<const Subscribes*>(component) != nullptr);
         });
}

/// Runs the forward passes of a training step, and nothing else.
class ForwardOnly : public detail::TrainStepHost {
 public:
  explicit ForwardOnly(Batch batch) : batch_(std::move(batch)) {}
  void optimize(detail::OptimizerHost& /*optimizer*/, const Closure& closure) override {
    closure(batch_);
  }

 private:
  Batch batch_;
};

/// The error of the forward passes on the first batch of `source`, or nothing.
std::string try_training_batch(const RankContext& rank, const Components& components,
                               DataSource source) {
  source.workers = source.rank = 0;
  try {
    ForwardOnly host(DataLoader(source, /*epoch=*/0, /*offset=*/0).next().batch);
    TrainStep step(host);
    const at::NoGradGuard no_grad;
    const Autocast autocast(rank.runtime.device, rank.runtime.precision);
    components.trainer.component->train_step(step);
    return "";
  } catch (...) {
    return current_error_text();
  }
}

/// BatchNorm fails on one sample if that leaves one value for each channel, which only a forward
/// pass can show.
void try_batch_of_one(const RankContext& rank, const Components& components) {
  DataSource source = components.training.value();
  const std::int64_t rest = source.sampler.dataset_size % source.sampler.global_batch;
  if (rest == 0 || rest >= 2 * std::int64_t{rank.group.size()} || source.sampler.drop_last ||
      source.pad_to_two_rows || components.models.buffers().empty()) {
    return;
  }
  source.sampler.global_batch = source.world_size = 1;
  // Any other failure is for the real step to report.
  if (try_training_batch(rank, components, source).find("more than 1 value per channel") !=
      std::string::npos) {
    fail(
        "the last batch of each epoch has {}, which leaves a rank with only one, and this model's "
        "BatchNorm needs at least two\nset train_dataset.dataloader.drop_last = true, or choose "
        "another batch_size",
        counted(rest, "sample"));
  }
}

/// One batch need not give every score, so only a slip in the name of one that is known is refused.
void check_monitor(const RankContext& rank, const Components& components, const BestTracker& best,
                   const Totals& own_scores) {
  const std::string family = best.monitor().substr(0, best.monitor().find('/'));
  std::vector<std::string> known = {"loss"};
  for (const auto& entry : components.metrics) {
    known.push_back(entry.first.substr(0, entry.first.find('/')));
  }
  for (const auto& entry : own_scores) {
    known.push_back(entry.first.substr(0, entry.first.find('/')));
  }
  if (!rank.settings().trainer.validation.monitor || std::ranges::count(known, family) > 0 ||
      dynamic_cast<const Summarizes*>(components.trainer.component) != nullptr) {
    return;
  }
  const std::string problem =
      fmt::format("trainer.validation.monitor: validation gave no score \"{}\"{}", best.monitor(),
                  suggest(family, known));
  if (nearest(family, known)) {
    throw Error(problem);
  }
  rank.log.warn_once(problem + "\nunless a later batch gives it, the first validation will fail");
}

void try_validation(const RankContext& rank, Components& components, const BestTracker& best,
                    MetricsLogger::Validation& logged) {
  const std::int64_t calls_before = components.context_calls;
  std::string problem;
  try {
    const EvalMode eval_mode(components.models);
    try_validation_batch(rank, components, logged, is_stateless);
  } catch (const ConfigMistake& error) {
    fail("{}{}", error.what(), kOrigin);
  } catch (const Error& error) {
    problem = error.what();
  }
  // A component that asks for the progress may work later, and a fault that training has too is
  // for the first step to report.
  const bool is_sure = components.context_calls == calls_before;
  if (!problem.empty() && is_sure &&
      try_training_batch(rank, components, components.training.value()).empty()) {
    fail("{}{}", problem, kOrigin);
  }
  check_monitor(rank, components, best, logged.sums.merged(rank.group));
}

}  // namespace

void run_preflight(const RankContext& rank, Components& components, MetricsLogger& logger,
                   const BestTracker& scores, const Schedule& schedule) {
  if (!can_try_a_batch(components)) {
    return;
  }
  const NamedTensors buffers = components.models.buffers();
  std::vector<at::Tensor> saved;
  for (const auto& entry : buffers) {
    saved.push_back(entry.second.detach().clone());
  }
  MetricsLogger::Validation dropped;
  logger.begin_validation(dropped);
  const auto leave = c10::make_scope_exit([&] { logger.end_validation(); });
  try {
    if (components.validation && rank.settings().trainer.validation.sanity_check) {
      try_validation(rank, components, scores, dropped);
    }
    if (schedule.total_steps() >= schedule.steps_per_epoch()) {
      try_batch_of_one(rank, components);
    }
  } catch (const Error& error) {
    // A view() that got a copy may be the real cause, and the first step deals with that.
    if (!components.channels_last.has_conflict()) {
      std::throw_with_nested(ConfigMistake(error.what()));
    }
  }
  const at::NoGradGuard no_grad;
  for (std::size_t index = 0; index < saved.size(); ++index) {
    if (!buffers[index].second.equal(saved[index])) {
      buffers[index].second.resize_as_(saved[index]).copy_(saved[index]);
    }
  }
}

}  // namespace trainer::core
