#pragma once

#include <limits>

#include "core/data/batch_stream.h"
#include "core/train/checkpoint_writer.h"
#include "core/train/component_factory.h"
#include "core/train/loop_schedule.h"
#include "core/train/step_runner.h"
#include "core/train/validation.h"

namespace trainer::core {

struct SessionOptions {
  Stage stage = Stage::kTrain;
  /// Where results are kept. Without a folder, nothing is written.
  RunFolder output = {};
  /// Components are told of a run of at least this length, whatever the config says.
  std::int64_t min_epochs = 0;
  /// The run that `resume` goes on from, if any. Its datasets are prepared as that run's were.
  RunFolder resume_from = {};
};

/// A Session's state in memory, with the tensors that a checkpoint would hold.
struct SessionState {
  TrainState train;
  Scores scores;
  TensorMap weights;
  ComponentStates components;
};

/// One rank's part of a run. With several ranks, all must make the same calls in the same order.
///
///     Session session(rank, interrupts, {.output = folder});  // makes the components
///     session.resume();            // loads a checkpoint, if there is one
///     session.open_run_folder();   // the first change to any file
///     session.fit();               // or start(), any of step(), validate() and save(), finish()
class Session {
 public:
  static constexpr std::int64_t kAllBatches = std::numeric_limits<std::int64_t>::max();

  struct Outcome {
    enum class Status : std::uint8_t { kCompleted, kStopped, kInterrupted } status;
    /// The Interrupts::stop that ended the run.
    int interrupt = 0;
  };

  /// `rank` and `interrupts` must outlive the Session.
  Session(const RankContext& rank, Interrupts& interrupts, SessionOptions options = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// `sink` must outlive the Session.
  void add_sink(host::MetricsSink& sink) { logger_.add_sink(sink); }
  /// Loads the newest checkpoint of the options' `resume_from`. Returns whether there is one.
  bool resume();
  void open_run_folder();

  /// Trains to the end of the schedule, or until something asks to stop.
  Outcome fit(const std::function<void()>& before_first_step = {});

  /// Fires Event::kStart, the first time.
  void start();
  /// Takes one training step, on `accumulation_steps` batches or at most `max_batches`.
  void step(std::int64_t max_batches = kAllBatches);
  /// The same, on the batches that `read` gives.
  void step_on(const std::function<BatchStream::Batches()>& read);
  /// Logs, validates and saves, as far as the schedule or a request asks for that now.
  void after_step();
  /// Whether the schedule is over, or something has asked to stop.
  bool should_end() const { return schedule_.finished(state_) || interrupt_ != 0; }
  /// Reads the results of the latest step, which a GPU may still be working on.
  void wait_for_step();
  /// Leaves out the rest of the current epoch.
  void end_epoch();
  /// Scores the validation set. There is no result if an interrupt cut it short.
  std::optional<Evaluation> evaluate(std::int64_t max_batches = kAllBatches);
  /// Evaluates, logs the scores, and fires Event::kScored. Only the whole set can give a new best.
  std::optional<Evaluation> validate(std::int64_t max_batches = kAllBatches);
  /// Starts to write a checkpoint in the background. The run folder must be open.
  void save();
  void wait_for_save();
  bool has_unsaved_steps() const { return state_.step > saved_step_; }
  /// Logs and saves what the steps so far have left, for a run that ends before its schedule does.
  void flush();
  /// Waits for the latest checkpoint, and fires Event::kEnd.
  void finish();
  /// Calls `finish`, and says in summary.json how the training has ended.
  Outcome end_run();
  void write_summary(std::string_view status) const;

  /// Logs an evaluation as the whole result of a run that does not train.
  void write_evaluation(const Evaluation& evaluation);

  /// The tensors are copies.
  SessionState state_dict();
  void load_state_dict(const SessionState& state);

  const RankContext& rank() const { return *rank_; }
  const TrainState& state() const { return state_; }
  const Schedule& schedule() const { return schedule_; }
  const BestTracker& scores() const { return scores_; }
  Components& components() { return components_; }
  ComponentFactory& factory() { return factory_; }
  MetricsLogger& logger() { return logger_; }
  const Throughput& throughput() const { return logger_.throughput(); }
  double latest_loss() const { return runner_.latest_loss(); }

 private:
  Progress progress() const;
  void plan_steps();
  void on_epoch_end();
  void run_steps();
  void sync_stop_requests();
  void check_skipped_samples(std::int64_t total) const;
  void log_validate_and_save();
  void update_summary(Json fields) const;

  const RankContext* rank_;
  SessionOptions options_;
  TrainState state_;
  Schedule schedule_;
  BestTracker scores_;
  DataFingerprints fingerprints_;
  StopRequests requests_;
  MetricsLogger logger_;
  // A component may use all of the above while it is destroyed, and all below use the components.
  ComponentFactory factory_;
  Components components_;
  StepRunner runner_;
  std::optional<BatchStream> batches_;
  std::optional<CheckpointWriter> writer_;
  std::optional<Checkpoint> resumed_;
  /// What the ranks have agreed on, and not yet done.
  int interrupt_ = 0;
  bool save_requested_ = false;
  std::int64_t saved_step_ = 0;
  bool has_started_ = false;
  bool has_validated_ = false;
};

}  // namespace trainer::core
