#include "tools/common/preflight.h"

#include <c10/util/ScopeExit.h>

#include "core/base/error_context.h"
#include "core/base/text.h"
#include "core/checkpoint/tensor_copies.h"
#include "core/train/validation.h"

namespace trainer::cli {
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
                  !is_stateless(component) &&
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

void run_forward_passes(const RankContext& rank, const Components& components,
                        const DataSource& source) {
  ForwardOnly host(DataLoader(source, /*epoch=*/0, /*offset=*/0).next().batch);
  TrainStep step(host);
  const at::NoGradGuard no_grad;
  const Autocast autocast(rank.runtime.device, rank.runtime.precision);
  guarded(components.trainer.label, [&] { components.trainer.component->train_step(step); });
}

/// The error of the forward passes on the first batch of `source`, or nothing.
std::string try_training_batch(const RankContext& rank, const Components& components,
                               DataSource source) {
  source.workers = source.rank = 0;
  try {
    run_forward_passes(rank, components, source);
    return "";
  } catch (...) {
    return current_error_text();
  }
}

/// BatchNorm fails on one sample if that leaves one value for each channel, which only a forward
/// pass can show.
void try_batch_of_one(const RankContext& rank, const Components& components) {
  DataSource source = components.training.value();
  const std::int64_t rest = source.sampler.epoch_size % source.sampler.global_batch;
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

/// The numbers of rows that the ranks get from `source`, but for the one that comes first.
std::set<std::int64_t> later_batch_sizes(const DataSource& source, bool reaches_the_end) {
  const BatchSampler& sampler = source.sampler;
  const std::int64_t whole = std::min(sampler.global_batch, sampler.epoch_size);
  const bool has_rest = reaches_the_end && !sampler.drop_last;
  std::set<std::int64_t> sizes;
  for (const std::int64_t samples : {whole, has_rest ? sampler.epoch_size % whole : 0}) {
    for (const std::int64_t rows :
         {samples / source.world_size, (samples + source.world_size - 1) / source.world_size}) {
      sizes.insert(samples > 0 && source.pad_to_two_rows ? std::max<std::int64_t>(rows, 2) : rows);
    }
  }
  sizes.erase(0);
  if (source.world_size == 1) {
    sizes.erase(whole);
  }
  return sizes;
}

/// A model or a loss from a file may take only some batch sizes, and says so with a SetupError.
void try_batch_sizes(const RankContext& rank, Components& components,
                     MetricsLogger::Validation& logged, bool reaches_the_end) {
  for (const bool trains : {true, false}) {
    std::optional<DataSource> source = trains ? components.training : components.validation;
    if (!source) {
      continue;
    }
    for (const std::int64_t rows : later_batch_sizes(*source, reaches_the_end || !trains)) {
      source->sampler.global_batch = rows;
      source->workers = source->rank = 0;
      source->world_size = 1;
      try {
        if (trains) {
          run_forward_passes(rank, components, *source);
        } else {
          const EvalMode eval_mode(components.models);
          try_validation_batch(rank, components, *source, logged, is_stateless);
        }
      } catch (const ConfigMistake& error) {
        fail("{}\nthis came from a batch of {}, which {} will have", error.what(),
             counted(rows, "sample"), trains ? "training" : "validation");
      } catch (const Error&) {
        continue;  // It is for the real batch to report, which may well work.
      }
    }
  }
}

/// The models and losses that let the host make extra calls.
std::vector<const ComponentInstance*> open_to_trials(const Components& components) {
  std::vector<const ComponentInstance*> found;
  for (const ComponentInstance& instance : components.instances) {
    if (const Kind kind = instance.definition->kind;
        (kind == Kind::kModel || kind == Kind::kLoss) && is_stateless(instance.component.get())) {
      found.push_back(&instance);
    }
  }
  return found;
}

/// Returns a function that undoes what forward passes have done to buffers and state since now.
std::function<void()> snapshot(const Components& components) {
  std::vector<std::pair<at::Tensor, at::Tensor>> buffers;
  for (const auto& entry : components.models.buffers()) {
    buffers.emplace_back(entry.second, entry.second.detach().clone());
  }
  std::vector<std::pair<Stateful*, detail::StateData>> states;
  for (const ComponentInstance* instance : open_to_trials(components)) {
    if (auto* stateful = dynamic_cast<Stateful*>(instance->component.get())) {
      detail::StateData data;
      State state(data);
      guarded(instance->label, [&] { stateful->save_state(state); });
      states.emplace_back(stateful, detail::StateData{cpu_copies(data.tensors)});
    }
  }
  return [buffers, states]() mutable {
    const at::NoGradGuard no_grad;
    for (const auto& [buffer, saved] : buffers) {
      if (!buffer.equal(saved)) {
        buffer.resize_as_(saved).copy_(saved);
      }
    }
    for (auto& [stateful, data] : states) {
      stateful->load_state(State(data));
    }
  };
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
    try_validation_batch(rank, components, components.validation.value(), logged, is_stateless);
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

void run_preflight(core::Session& session) {
  const RankContext& rank = session.rank();
  Components& components = session.components();
  MetricsLogger& logger = session.logger();
  const Schedule& schedule = session.schedule();
  if (!can_try_a_batch(components)) {
    return;
  }
  const std::function<void()> restore = snapshot(components);
  const bool reaches_the_end = schedule.total_steps() >= schedule.steps_per_epoch();
  MetricsLogger::Validation dropped;
  logger.begin_validation(dropped);
  const auto leave = c10::make_scope_exit([&] { logger.end_validation(); });
  try {
    if (components.validation && rank.settings().trainer.validation.sanity_check) {
      try_validation(rank, components, session.scores(), dropped);
    }
    if (reaches_the_end) {
      try_batch_of_one(rank, components);
    }
    if (!open_to_trials(components).empty()) {
      try_batch_sizes(rank, components, dropped, reaches_the_end);
    }
  } catch (const Error& error) {
    // A view() that got a copy may be the real cause, and the first step deals with that.
    if (!components.channels_last.has_conflict()) {
      std::throw_with_nested(ConfigMistake(error.what()));
    }
  }
  restore();
}

}  // namespace trainer::cli
