#include "core/train/session.h"

#include <ATen/Context.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>
#include <trainer/session.h>

#include <unordered_set>

#include "core/base/error_context.h"
#include "tools/common/preflight.h"
#include "tools/common/time_limit.h"
#include "tools/common/weights/preload.h"
#include "tools/library/guarded_stream.h"
#include "tools/library/own_batch.h"
#include "tools/library/surroundings.h"

namespace trainer {
namespace {

/// A run seeds LibTorch's generators before each step. The program's own draws must not notice.
class KeepGenerators {
 public:
  explicit KeepGenerators(at::Device device) {
    for (const at::Device each : std::unordered_set<at::Device>{at::kCPU, device}) {
      const at::Generator& generator = at::globalContext().defaultGenerator(each);
      saved_.emplace_back(generator, generator.get_state());
    }
  }
  KeepGenerators(const KeepGenerators&) = delete;
  KeepGenerators& operator=(const KeepGenerators&) = delete;
  ~KeepGenerators() {
    for (auto& [generator, state] : saved_) {
      const std::scoped_lock lock(generator.mutex());
      generator.set_state(state);
    }
  }

 private:
  std::vector<std::pair<at::Generator, at::Tensor>> saved_;
};

/// Throws the exception being handled again, as plain text.
[[noreturn]] void rethrow_for_caller(const core::RunFolder& folder) {
  std::string text = folder.shown(core::current_error_text());
  std::ranges::replace(text, core::Error::kSeparator.front(), '\n');
  throw std::runtime_error(text);
}

}  // namespace

class detail::SessionHost {
 public:
  explicit SessionHost(const SessionPlan& plan)
      : surroundings(plan), only_predicts_(plan.source == SessionPlan::Source::kRun) {
    call([&] {
      session_ = std::make_unique<core::Session>(
          rank(), interrupts,
          core::SessionOptions{
              .stage = only_predicts_ ? core::Stage::kPredict : core::Stage::kTrain,
              .output = surroundings.folder(),
              .resume_from = surroundings.resumes() ? surroundings.folder() : core::RunFolder()});
      cli::load_or_preload(*session_);
      time_limit_.watch(*session_);
      session_->open_run_folder();
      session_->start();
    });
  }
  SessionHost(const SessionHost&) = delete;
  SessionHost& operator=(const SessionHost&) = delete;

  /// Saving is a collective, which a rank that is unwinding must not start.
  ~SessionHost() {
    try {
      if (is_running_ && !has_ended_ && !has_failed_ && surroundings.folder().exists()) {
        session_->write_summary("interrupted");
        if (session_->has_unsaved_steps()) {
          rank().log.warn_once(
              "the Session ended without finish() or save(), so its last steps are not saved");
        }
      }
    } catch (...) {  // NOLINT(bugprone-empty-catch): a destructor has nobody to tell
    }
  }

  const core::RankContext& rank() const { return surroundings.rank(); }
  core::Session& session() const { return *session_; }

  /// Runs `work` on this rank's device, whatever the caller's modes are.
  template <class Work>
  std::invoke_result_t<Work> call(const Work& work) {
    try {
      const c10::DeviceGuard device(rank().runtime.device);
      // This also turns gradients on.
      const c10::InferenceMode for_training(false);
      const KeepGenerators generators(rank().runtime.device);
      return work();
    } catch (...) {
      rethrow_for_caller(surroundings.folder());
    }
  }

  /// Runs `work` with the models in evaluation mode. It is not `call`, which would give a model
  /// that draws random numbers the same ones each time.
  template <class Work>
  std::invoke_result_t<Work> infer(const Work& work) {
    try {
      const core::Runtime& runtime = rank().runtime;
      const c10::DeviceGuard device(runtime.device);
      const core::EvalMode eval_mode(session_->components().models);
      const core::Autocast autocast(runtime.device, runtime.eval_precision);
      return work();
    } catch (...) {
      rethrow_for_caller({});
    }
  }

  std::unique_ptr<SignalStream> open_stream() {
    const auto& trainer = session_->components().trainer;
    auto* opener = dynamic_cast<OpensStreams*>(trainer.component);
    if (opener == nullptr) {
      core::fail("{} cannot open a stream: it does not implement trainer::OpensStreams",
                 trainer.label.text);
    }
    return std::make_unique<library::GuardedStream>(
        streams_, opener->open_stream(), [this](const auto& work) { return infer(work); });
  }

  bool takes_own_batches() const {
    return rank().settings().train_dataset.config->find("path")->text == kOwnBatches;
  }

  /// `action` completes "it cannot ...".
  void require_open_run(const char* action) const {
    if (has_failed_) {
      core::fail(
          "an earlier call has failed in the middle of a step, so this Session cannot {}; make a "
          "new one, which can resume from the latest checkpoint",
          action);
    }
    if (only_predicts_ || has_ended_) {
      core::fail("this Session {}, so it cannot {}",
                 only_predicts_ ? "was made from_run()" : "has finished", action);
    }
  }

  bool should_stop() const {
    return only_predicts_ || has_ended_ || has_failed_ || session_->should_end();
  }

  void fit() {
    require_open_run("fit()");
    if (takes_own_batches()) {
      core::fail(
          "fit() needs a [train_dataset] in the config; without one, give your batches to step()");
    }
    train([&] { session_->fit([&] { cli::run_preflight(*session_); }); });
    end();
  }

  double step(const Batch& batch) {
    require_open_run("take a step()");
    if (!takes_own_batches()) {
      core::fail(
          "the config has a [train_dataset], so call fit(); to give your own batches, leave that "
          "table out");
    }
    if (session_->should_end()) {
      core::fail(
          "the run has ended at step {}; ask should_stop() before each step, or raise "
          "trainer.train.max_steps",
          session_->state().step);
    }
    core::BatchStream::Batches batches = library::as_step(batch, rank(), session_->state());
    const std::int64_t skipped = session_->state().skipped_steps;
    train([&] {
      session_->step_on([&] { return std::move(batches); });
      session_->wait_for_step();
      session_->after_step();
    });
    return session_->state().skipped_steps == skipped ? session_->latest_loss() : NAN;
  }

  Scores validate() {
    require_open_run("validate()");
    if (!session_->components().validation) {
      core::fail("validate() needs a [validation_dataset] in the config");
    }
    mark_running();
    const auto evaluation = session_->validate();
    if (!evaluation) {
      core::fail("the validation was interrupted");
    }
    // checkpoints/best must hold the weights of the best score.
    if (surroundings.folder().exists() && session_->scores().is_best(session_->state().step)) {
      session_->save();
    }
    return evaluation->scores;
  }

  void save() {
    require_open_run("save()");
    if (!surroundings.folder().exists()) {
      core::fail("save() needs a run_folder() in the SessionOptions");
    }
    session_->save();
    session_->wait_for_save();
  }

  void finish() {
    if (only_predicts_ || has_ended_) {
      return;
    }
    require_open_run("finish()");
    session_->flush();
    session_->end_run();
    end();
  }

  core::Interrupts interrupts;
  bool has_warned_of_scaling = false;
  library::Surroundings surroundings;

 private:
  /// Not earlier, so that a look at a finished run leaves it finished.
  void mark_running() {
    if (!std::exchange(is_running_, true)) {
      session_->write_summary("running");
    }
  }

  /// Another Session can then resume the run, while this one still predicts.
  void end() {
    surroundings.release_folder();
    rank().group.barrier();
    has_ended_ = true;
  }

  /// Half a step may have changed buffers, or one of two models. That must never be saved.
  void train(const std::function<void()>& steps) {
    try {
      mark_running();
      steps();
    } catch (...) {
      has_failed_ = true;
      if (const core::RunFolder& folder = surroundings.folder();
          folder.exists() && rank().group.is_main() && !folder.was_deleted()) {
        folder.update_summary(
            {{"status", "failed"}, {"error", folder.shown(core::current_error_text())}});
      }
      throw;
    }
  }

  bool only_predicts_;
  bool is_running_ = false;
  bool has_failed_ = false;
  bool has_ended_ = false;
  cli::TimeLimit time_limit_{interrupts, cli::TimeLimit::Clock::now()};
  std::unique_ptr<core::Session> session_;
  std::shared_ptr<library::GuardedStream::Streams> streams_ =
      std::make_shared<library::GuardedStream::Streams>();
};

Session::Session(const SessionOptions& options) {
  try {
    host_ = std::make_unique<detail::SessionHost>(*options.plan_);
  } catch (...) {
    rethrow_for_caller({});
  }
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

void Session::fit() {
  host_->call([&] { host_->fit(); });
}
double Session::step(const Batch& batch) {
  return host_->call([&] { return host_->step(batch); });
}
bool Session::should_stop() const { return host_->should_stop(); }
void Session::interrupt() noexcept { host_->interrupts.stop = 1; }
void Session::save() {
  host_->call([&] { host_->save(); });
}
void Session::finish() {
  host_->call([&] { host_->finish(); });
}
Scores Session::validate() {
  return host_->call([&] { return host_->validate(); });
}

Batch Session::predict(const Batch& batch, std::string_view model) {
  return host_->infer([&] {
    core::Components& components = host_->session().components();
    if (!components.data_info.preprocessing.empty() &&
        !std::exchange(host_->has_warned_of_scaling, true)) {
      host_->rank().log.warn(
          "predict() does not apply the training set's scaling and categories; for raw values, run "
          "a model from trainer --export");
    }
    return components.find_model(model).forward(
        library::moved_to(batch, host_->rank().runtime.device));
  });
}

std::unique_ptr<SignalStream> Session::open_stream() {
  return host_->infer([&] { return host_->open_stream(); });
}

Model& Session::model(std::string_view name) {
  return *host_->call([&] { return &host_->session().components().find_model(name).model(); });
}

const std::vector<std::string>& Session::class_names() const {
  return host_->session().components().data_info.class_names;
}
std::int64_t Session::steps() const { return host_->session().state().step; }
std::int64_t Session::rank() const { return host_->rank().group.rank(); }
std::int64_t Session::world_size() const { return host_->rank().group.size(); }

}  // namespace trainer
