#include "tools/trainer/check/plugin_check.h"

#include <set>

#include "core/base/text.h"
#include "core/checkpoint/safetensors.h"
#include "core/train/session.h"
#include "tools/common/weights/preload.h"
#include "tools/trainer/check/check_report.h"
#include "tools/trainer/check/dataset_check.h"
#include "tools/trainer/check/differing_names.h"

namespace trainer::cli {
namespace {

/// The steps before the save, and again after it. The last of them begins an epoch.
constexpr std::int64_t kSteps = 3;

TensorMap all_tensors(const SessionState& state) {
  TensorMap all = state.weights;
  for (const auto& [table, tensors] : state.components) {
    for (const auto& [name, tensor] : tensors) {
      all[fmt::format("[{}] {}", table, name)] = tensor;
    }
  }
  for (const auto& [name, score] : state.scores) {
    all["the validation's " + name] = at::scalar_tensor(score, at::kDouble);
  }
  return all;
}

TensorMap through_a_file(const TensorMap& tensors) {
  std::string bytes;
  write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
  return parse_safetensors(bytes);
}

/// A few steps of a Session that writes nothing, and a record of the gradients in them.
class TrialRun {
 public:
  TrialRun(const RankContext& rank, Interrupts& interrupts)
      : settings_(&rank.settings()),
        interrupts_(&interrupts),
        // A learning rate's schedule need not make sense past the run's end.
        session_(rank, interrupts, {.min_epochs = 2 * kSteps}) {}

  Session& session() { return session_; }

  /// Trains, validates on one batch, and saves.
  SessionState advance() {
    for (std::int64_t count = 0; count < kSteps; ++count) {
      session_.step(/*max_batches=*/1);
      session_.wait_for_step();
      note_gradients();
      if (count == kSteps - 2) {
        session_.end_epoch();
      }
    }
    if (session_.components().validation) {
      session_.validate(/*max_batches=*/1);
    }
    if (interrupts_->stop != 0) {
      fail("the check was stopped by signal {}", interrupts_->stop.load());
    }
    session_.components().fire(Event::kCheckpoint);
    return save();
  }

  SessionState save() {
    SessionState state = session_.state_dict();
    for (auto& entry : state.components) {
      entry.second = through_a_file(entry.second);
    }
    return state;
  }

  void check_gradients(CheckReport& report) {
    std::vector<std::string> models;
    for (const auto& optimizer : settings_->optimizers) {
      std::ranges::copy(models_of(*settings_, optimizer.first), std::back_inserter(models));
    }
    std::vector<std::string> unreached;
    std::vector<std::string> always_zero;
    const NamedTensors parameters = session_.components().models.trainable(models);
    for (const auto& entry : parameters) {
      if (!moved_.contains(entry.first)) {
        (reached_.contains(entry.first) ? always_zero : unreached).push_back(entry.first);
      }
    }
    const std::string steps = counted(session_.state().step, "step");
    if (!unreached.empty()) {
      report.fail("gradients", fmt::format("in {}, none reached {}\nuse each in forward() without "
                                           "detaching it, or turn its requires_grad off",
                                           steps, some_of(unreached)));
    } else if (!always_zero.empty()) {
      CheckReport::warn("gradients", fmt::format("in {}, they were all zero for {}", steps,
                                                 some_of(always_zero)));
    } else {
      CheckReport::pass("gradients", fmt::format("they reach all of {}",
                                                 counted(std::ssize(parameters), "parameter")));
    }
  }

 private:
  void note_gradients() {
    for (const auto& [name, parameter] : session_.components().models.trainable()) {
      if (parameter.grad().defined()) {
        reached_.insert(name);
        if (parameter.grad().any().item<bool>()) {
          moved_.insert(name);
        }
      }
    }
  }

  const Settings* settings_;
  Interrupts* interrupts_;
  Session session_;
  /// The parameters that have had a gradient, and one that is not all zeros.
  std::set<std::string> reached_;
  std::set<std::string> moved_;
};

void check_coverage(const std::list<Definition>& provided, const Components& components,
                    CheckReport& report) {
  std::vector<std::string> used;
  std::vector<std::string> unused;
  for (const Definition& definition : provided) {
    const bool is_used =
        std::ranges::count(components.instances, &definition, &ComponentInstance::definition) > 0;
    (is_used ? used : unused).push_back(definition.path);
  }
  if (used.empty()) {
    report.fail("config", "it uses none of this plugin's components: " + some_of(unused));
    return;
  }
  CheckReport::pass("config", "it uses " + some_of(used));
  if (!unused.empty()) {
    CheckReport::skip("config", "it does not use " + some_of(unused));
  }
}

/// Returns whether all repeat themselves.
bool check_datasets(const Components& components, CheckReport& report) {
  bool all_repeat = true;
  for (const std::optional<DataSource>& source : {components.training, components.validation}) {
    if (!source) {
      continue;
    }
    if (const std::string problem = check_repeatability(*source); problem.empty()) {
      CheckReport::pass("dataset",
                        source->label.text + " repeats itself, from several threads too");
    } else {
      report.fail("dataset", source->label.text + " " + problem);
      all_repeat = false;
    }
  }
  return all_repeat;
}

void check_state(TrialRun& resumed, const SessionState& middle, const SessionState& end,
                 bool can_repeat, CheckReport& report) {
  resumed.session().load_state_dict(middle);
  resumed.session().start();
  if (const auto names = differing_names(all_tensors(middle), all_tensors(resumed.save()));
      !names.empty()) {
    report.fail("state", "load_state() does not bring back " + some_of(names));
  } else if (!can_repeat) {
    CheckReport::pass("state", "it is the same after a save and a load");
    CheckReport::skip("state", "comparing a resumed run takes a CPU, and datasets that repeat");
  } else if (const auto later = differing_names(all_tensors(end), all_tensors(resumed.advance()));
             !later.empty()) {
    report.fail("state",
                fmt::format("a resumed run differs from an unbroken one, in {}\nkeep all that "
                            "changes between steps in a buffer or a Stateful, and draw only from "
                            "LibTorch's generator",
                            some_of(later)));
  } else {
    CheckReport::pass("state", "a resumed run equals an unbroken one, bit for bit");
  }
}

}  // namespace

int check_components(const RankContext& rank, const std::list<Definition>& provided,
                     Interrupts& interrupts) {
  CheckReport report;
  auto unbroken = std::make_unique<TrialRun>(rank, interrupts);
  Session& session = unbroken->session();
  check_coverage(provided, session.components(), report);
  load_or_preload(session);
  session.start();
  const bool data_repeats = check_datasets(session.components(), report);
  const SessionState middle = unbroken->advance();
  const SessionState end = unbroken->advance();
  unbroken->check_gradients(report);
  session.finish();
  unbroken.reset();

  TrialRun resumed(rank, interrupts);
  check_state(resumed, middle, end, data_repeats && rank.runtime.device.is_cpu(), report);
  return report.exit_status();
}

}  // namespace trainer::cli
