#include <trainer/plugin.h>

#include <condition_variable>
#include <thread>

#include "mlflow_run.h"

namespace track {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// A run that is interrupted or has failed may have little time left.
constexpr Seconds kHurriedWait{2};
/// However steadily the weights move, the wait ends long before the default meta.timeout.
constexpr Seconds kLongestUpload{900};

struct MlflowOptions {
  std::string uri;
  std::string experiment;
  std::string run_name;
  trainer::Named<std::string> tags;
  double interval = 5;
  double final_wait = 10;
  bool upload_weights = true;

  static void describe(trainer::Args<MlflowOptions>& args) {
    using O = MlflowOptions;
    args.field("uri", &O::uri,
               "The address of the tracking server, without credentials. By default it is "
               "$MLFLOW_TRACKING_URI.");
    args.field("experiment", &O::experiment,
               "The name of the experiment, which is created if need be. By default it is "
               "$MLFLOW_EXPERIMENT_NAME, or else Default.");
    args.field("run_name", &O::run_name,
               "The name of the run in MLflow. By default it is that of the run folder.");
    args.field("tags", &O::tags, "Tags for the run in MLflow, such as team = \"speech\".");
    args.field("interval", &O::interval, "The seconds between two updates of the server.")
        .min(0.01)
        .max(86400);
    args.field(
            "final_wait", &O::final_wait,
            "The seconds that a finished run waits for the server to take what is left. The wait "
            "starts anew whenever more of the weights has been uploaded.")
        .min(0)
        .max(86400);
    args.field("upload_weights", &O::upload_weights,
               "Upload the best weights when the run has finished.");
  }
};

Address server_address(const MlflowOptions& options) {
  if (options.uri.find('@') != std::string::npos) {
    throw std::invalid_argument(
        "uri has credentials, and the config is copied into the run folder\nput them into "
        "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD");
  }
  const std::string uri =
      options.uri.empty() ? variable("MLFLOW_TRACKING_URI").value_or("") : options.uri;
  if (uri.empty()) {
    throw std::invalid_argument("no server is named; set MLFLOW_TRACKING_URI, or the argument uri");
  }
  return Address(uri);
}

/// A thread of its own follows the run folder, so no training step ever waits for the server.
class MLflow : public trainer::Callback {
 public:
  MLflow(MlflowOptions options, const trainer::Context& context)
      : options_(std::move(options)), context_(context) {
    // Scoring, predicting and exporting have no training set, and need no server.
    if (context.rank() == 0 && context.train_dataset() != nullptr) {
      http_.emplace(server_address(options_), std::bind_front(&MLflow::keep_going, this));
    }
  }
  MLflow(const MLflow&) = delete;
  MLflow& operator=(const MLflow&) = delete;

  /// Not at Event::kEnd, which a failure skips, and after which summary.json gets its status.
  ~MLflow() override {
    if (!thread_.joinable()) {
      return;
    }
    {
      const std::scoped_lock lock(mutex_);
      ended_at_ = waits_since_ = Clock::now();
      has_failed_ = std::uncaught_exceptions() > 0;
    }
    has_ended_.notify_one();
    thread_.join();
  }

  void subscribe(trainer::Events& events) override {
    events.on(trainer::Event::kStart, [this] {
      // A dry run has no folder.
      if (http_ && !context_.run_folder().empty()) {
        thread_ = std::thread([this] { follow(); });
      }
    });
  }

 private:
  void follow() {
    MlflowRun run(http_.value(),
                  {.experiment = options_.experiment.empty()
                                     ? variable("MLFLOW_EXPERIMENT_NAME").value_or("Default")
                                     : options_.experiment,
                   .name = options_.run_name,
                   .tags = {options_.tags.begin(), options_.tags.end()},
                   .folder = [this] { return context_.run_folder(); },
                   .info = [this](const std::string& text) { context_.info(text); },
                   .warn = [this](const std::string& text) { context_.warn(text); }});
    std::string problem;
    do {
      const std::string before = std::exchange(problem, attempt([&] { run.update(); }));
      if (before.empty() != problem.empty() && !wait_for_end(Seconds(0))) {
        report_change(problem);
      }
    } while (!wait_for_end(Seconds(options_.interval)));
    problem = attempt([&] {
      run.update();
      const std::string status = final_status();
      run.end(status);
      if (status == "FINISHED" && options_.upload_weights) {
        run.upload_weights();
      }
    });
    if (!problem.empty()) {
      context_.warn(c10::str(
          http_.value().url(), " does not have all of this run: ", problem,
          "\nto send the rest, run the same command with -R; for a slow server, raise final_wait"));
    }
  }

  /// Returns what has gone wrong, if anything.
  static std::string attempt(const std::function<void()>& work) {
    try {
      work();
      return "";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  void report_change(const std::string& problem) const {
    if (problem.empty()) {
      context_.info(http_.value().url() + " answers again, and has all that it missed");
    } else {
      context_.warn(c10::str("cannot update ", http_.value().url(), ": ", problem,
                             "\ntraining goes on, and what the server misses is sent later"));
    }
  }

  bool wait_for_end(Seconds limit) {
    std::unique_lock lock(mutex_);
    return has_ended_.wait_for(lock, limit, [&] { return ended_at_.has_value(); });
  }

  std::string final_status() const {
    const std::string status = read_status(context_.run_folder());
    if (status == "completed" || status == "stopped") {
      return has_failed_ ? "FAILED" : "FINISHED";
    }
    return has_failed_ || status == "failed" ? "FAILED" : "KILLED";
  }

  bool keep_going(bool file_has_moved) {
    const std::scoped_lock lock(mutex_);
    if (!ended_at_) {
      return true;
    }
    if (!patience_) {
      const Seconds asked(options_.final_wait);
      patience_ = final_status() == "FINISHED" ? asked : std::min(asked, kHurriedWait);
    }
    const Clock::time_point now = Clock::now();
    if (file_has_moved && now - *ended_at_ < kLongestUpload) {
      waits_since_ = now;
    }
    return now - waits_since_ < *patience_;
  }

  MlflowOptions options_;
  trainer::Context context_;
  std::optional<Http> http_;
  std::mutex mutex_;
  std::condition_variable has_ended_;
  std::optional<Clock::time_point> ended_at_;
  Clock::time_point waits_since_;
  std::optional<Seconds> patience_;
  bool has_failed_ = false;
  std::thread thread_;
};

}  // namespace
}  // namespace track

TRAINER_PLUGIN("track", "1.0.0", registry) {
  registry.add<track::MLflow, track::MlflowOptions>(
      "MLflow", "Sends a run's settings, metrics, status and best weights to an MLflow server.");
}
