#include "core/engine/checkup.h"

#include <set>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/checkpoint/match.h"
#include "core/checkpoint/safetensors.h"
#include "core/data/repeatability.h"
#include "core/engine/evaluate.h"
#include "core/engine/loop.h"
#include "core/engine/restore.h"
#include "core/engine/states.h"
#include "core/engine/stepper.h"
#include "core/report/verdicts.h"

namespace trainer::core {
namespace {

/// Before the save, and again after it. The last of them begins an epoch.
constexpr std::int64_t kSteps = 3;

/// What a checkpoint holds.
struct Saved {
  Position position;
  Scores scores;
  TensorMap weights;
  States states;

  TensorMap all_tensors() const {
    TensorMap all = weights;
    for (const auto& [location, tensors] : states) {
      for (const auto& [name, tensor] : tensors) {
        all[fmt::format("[{}] {}", location, name)] = tensor;
      }
    }
    for (const auto& [name, score] : scores) {
      all["the validation's " + name] = at::scalar_tensor(score, at::kDouble);
    }
    return all;
  }
};

TensorMap through_a_file(const TensorMap& tensors) {
  std::string bytes;
  write_safetensors(frozen_copies(tensors), [&](std::string_view piece) { bytes += piece; });
  return parse_safetensors(bytes);
}

/// A few steps of a run, with its events, and with nothing written.
class Trial {
 public:
  explicit Trial(const Run& blank)
      : run_{.task = blank.task,
             .catalog = blank.catalog,
             .config = blank.config,
             .group = blank.group,
             .log = blank.log,
             .runtime = blank.runtime},
        assembly_(run_),
        stepper_(run_, assembly_) {
    plan_steps(run_, assembly_.training.value().sampler);
    // A schedule need not make sense past the run's end.
    run_.total_steps = std::max(run_.total_steps, 2 * kSteps * run_.steps_per_epoch);
    run_.planned_steps = std::max(run_.planned_steps, run_.total_steps);
  }

  const Assembly& assembly() const { return assembly_; }

  void start() {
    restore(run_, assembly_);
    assembly_.fire(Event::kStart);
  }

  void resume(const Saved& saved) {
    run_.position = saved.position;
    run_.scores = saved.scores;
    match_weights(assembly_.models.weights(), {{.path = "", .tensors = saved.weights}}).apply();
    restore_states(assembly_, run_.log, [&](const std::string& location) {
      const auto found = saved.states.find(location);
      return found == saved.states.end() ? std::nullopt
                                         : std::optional(frozen_copies(found->second));
    });
    assembly_.fire(Event::kStart);
  }

  /// Trains, validates on one batch, and saves.
  Saved advance() {
    for (std::int64_t count = 0; count < kSteps; ++count) {
      step(/*ends_epoch=*/count == kSteps - 2);
    }
    if (const auto result = assembly_.validation ? evaluate(run_, assembly_, 1) : std::nullopt) {
      run_.scores = result->scores;
      assembly_.fire(Event::kScored);
    }
    if (own_status().stop_signal != 0) {
      fail("the check was stopped by signal {}", own_status().stop_signal.load());
    }
    assembly_.fire(Event::kCheckpoint);
    return save();
  }

  void end() { assembly_.fire(Event::kEnd); }

  Saved save() {
    Saved saved{.position = run_.position,
                .scores = run_.scores,
                .weights = frozen_copies(assembly_.models.weights()),
                .states = capture_states(assembly_)};
    for (auto& entry : saved.states) {
      entry.second = through_a_file(entry.second);
    }
    return saved;
  }

  void check_gradients(Verdicts& verdicts) const {
    std::vector<std::string> models;
    for (const auto& optimizer : run_.settings().optimizers) {
      std::ranges::copy(models_of(run_.settings(), optimizer.first), std::back_inserter(models));
    }
    std::vector<std::string> unreached;
    std::vector<std::string> always_zero;
    const NamedTensors parameters = assembly_.models.trainable(models);
    for (const auto& entry : parameters) {
      if (!moved_.contains(entry.first)) {
        (reached_.contains(entry.first) ? always_zero : unreached).push_back(entry.first);
      }
    }
    const std::string steps = counted(run_.position.step, "step");
    if (!unreached.empty()) {
      verdicts.fail("gradients",
                    fmt::format("in {}, none reached {}\nuse each in forward() without "
                                "detaching it, or turn its requires_grad off",
                                steps, some_of(unreached)));
    } else if (!always_zero.empty()) {
      Verdicts::warn("gradients",
                     fmt::format("in {}, they were all zero for {}", steps, some_of(always_zero)));
    } else {
      Verdicts::pass("gradients", fmt::format("they reach all of {}",
                                              counted(std::ssize(parameters), "parameter")));
    }
  }

 private:
  void step(bool ends_epoch) {
    Position& position = run_.position;
    if (position.offset == 0) {
      run_.reseed(Stream::kEpochStart);
      assembly_.fire(Event::kEpochStart);
    }
    stepper_.step({Loader(assembly_.training.value(), position.epoch, position.offset).next()});
    stepper_.settle();
    for (const auto& [name, parameter] : assembly_.models.trainable()) {
      if (parameter.grad().defined()) {
        reached_.insert(name);
        if (parameter.grad().any().item<bool>()) {
          moved_.insert(name);
        }
      }
    }
    if (ends_epoch && position.offset > 0) {
      ++position.epoch;
      position.offset = 0;
    }
    if (position.offset == 0) {
      assembly_.fire(Event::kEpochEnd);
    }
  }

  Run run_;
  Assembly assembly_;
  Stepper stepper_;
  /// The parameters that have had a gradient, and one that is not all zeros.
  std::set<std::string> reached_;
  std::set<std::string> moved_;
};

void check_coverage(const Run& run, const Assembly& assembly, Verdicts& verdicts) {
  std::vector<std::string> used;
  std::vector<std::string> unused;
  for (const Definition& definition : run.catalog.components_of_first()) {
    const bool is_used = std::ranges::count(assembly.parts(), &definition, &Part::definition) > 0;
    (is_used ? used : unused).push_back(definition.path);
  }
  if (used.empty()) {
    verdicts.fail("config", "it uses none of this plugin's components: " + some_of(unused));
    return;
  }
  Verdicts::pass("config", "it uses " + some_of(used));
  if (!unused.empty()) {
    Verdicts::skip("config", "it does not use " + some_of(unused));
  }
}

/// Returns whether all repeat themselves.
bool check_datasets(const Assembly& assembly, Verdicts& verdicts) {
  bool all_repeat = true;
  for (const std::optional<Source>& source : {assembly.training, assembly.validation}) {
    if (!source) {
      continue;
    }
    if (const std::string problem = check_repeatability(*source); problem.empty()) {
      Verdicts::pass("dataset", source->label + " repeats itself, from several threads too");
    } else {
      verdicts.fail("dataset", source->label + " " + problem);
      all_repeat = false;
    }
  }
  return all_repeat;
}

void check_state(const Run& blank, const Saved& middle, const Saved& end, bool can_repeat,
                 Verdicts& verdicts) {
  Trial resumed(blank);
  resumed.resume(middle);
  if (const auto names = differing_names(middle.all_tensors(), resumed.save().all_tensors());
      !names.empty()) {
    verdicts.fail("state", "load_state() does not bring back " + some_of(names));
  } else if (!can_repeat) {
    Verdicts::pass("state", "it is the same after a save and a load");
    Verdicts::skip("state", "comparing a resumed run takes a CPU, and datasets that repeat");
  } else if (const auto later = differing_names(end.all_tensors(), resumed.advance().all_tensors());
             !later.empty()) {
    verdicts.fail("state",
                  fmt::format("a resumed run parts from an unbroken one, in {}\nkeep all that "
                              "changes between steps in a buffer or a Stateful, and draw only from "
                              "LibTorch's generator",
                              some_of(later)));
  } else {
    Verdicts::pass("state", "a resumed run equals an unbroken one, bit for bit");
  }
}

}  // namespace

int check_up(const Run& blank) {
  Verdicts verdicts;
  auto unbroken = std::make_unique<Trial>(blank);
  check_coverage(blank, unbroken->assembly(), verdicts);
  unbroken->start();
  const bool data_repeats = check_datasets(unbroken->assembly(), verdicts);
  const Saved middle = unbroken->advance();
  const Saved end = unbroken->advance();
  unbroken->check_gradients(verdicts);
  unbroken->end();
  unbroken.reset();
  check_state(blank, middle, end, data_repeats && blank.runtime.device.is_cpu(), verdicts);
  return verdicts.exit_status();
}

}  // namespace trainer::core
