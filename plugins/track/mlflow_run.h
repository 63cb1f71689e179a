#pragma once

#include <set>

#include "http.h"
#include "metrics_tail.h"
#include "run_files.h"

namespace track {

/// Copies a run folder to its run on an MLflow server. The server's own record says what it has,
/// so any call can be repeated after it has thrown, in this process or in a later one.
class MlflowRun {
 public:
  struct Options {
    std::string experiment;
    /// By default, it is the folder's.
    std::string name;
    std::map<std::string, std::string> tags;
    std::function<fs::path()> folder;
    std::function<void(const std::string&)> info;
    std::function<void(const std::string&)> warn;
  };

  MlflowRun(Http& http, Options options) : http_(&http), options_(std::move(options)) {}

  /// Sends the settings, and all metrics that the server lacks.
  void update();
  void upload_weights();
  /// `status` is FINISHED, KILLED or FAILED.
  void end(const std::string& status);

 private:
  std::string find_experiment();
  Json find_or_create_run();
  void connect();
  void send_settings(const Json& data);
  void send_metrics();
  void log(const char* kind, const Json& entries, std::size_t batch_size);
  bool upload(const fs::path& file, const std::string& name);
  void warn_once(const std::string& text);

  Http* http_;
  Options options_;
  bool is_connected_ = false;
  std::string run_id_;
  std::string artifact_uri_;
  std::string uploaded_checkpoint_;
  std::int64_t start_time_ = 0;
  MetricsTail tail_;
  /// The highest step that the server has of each metric.
  std::map<std::string, std::int64_t> sent_steps_;
  std::set<std::string> warnings_;
};

}  // namespace track
