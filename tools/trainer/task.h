#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/config/resolve.h"
#include "core/log/run_folder.h"
#include "core/plugin/catalog.h"
#include "tools/trainer/launch/placement.h"
#include "tools/trainer/options.h"

namespace trainer::cli {

class PredictionTable;

enum class Mode : std::uint8_t {
  kTrain,
  kDryRun,
  kValidate,
  kPredict,
  kExport,
  kCheck,
  kTime,
  kFindLr
};

struct ExportOptions {
  fs::path file;
  /// One of several models.
  std::string model;
  /// The dimensions of the inputs that stay free, beside the batch.
  std::vector<std::int64_t> free_dims;
  /// Whether a folder is to hold only the adapter, and not the merged model.
  bool adapter = false;

  static ExportOptions of(const Options& options) {
    return {.file = options.output,
            .model = options.model,
            .free_dims = options.free_dims,
            .adapter = options.adapter};
  }
  /// Whether `file` is to be a folder for transformers or PEFT.
  bool is_folder() const { return !file.has_extension(); }
  /// Whether the file is to hold the model's operations, and not only its weights.
  bool is_whole_model() const {
    return file.extension() == ".onnx" || file.extension() == ".pt2" ||
           file.extension() == ".torchscript";
  }
};

/// What the command line asks of the ranks.
struct Task {
  Mode mode = Mode::kTrain;
  /// The merged config, with the flags that stand for keys laid over it.
  Value config;
  /// Where results are kept, if they are.
  RunFolder output;
  /// The run to go on from, if any.
  RunFolder resume_from;
  std::vector<fs::path> predict_inputs;
  fs::path predict_output;
  /// The inputs that are done, so that a second Session does not take them up again.
  std::set<fs::path> predicted;
  /// Their rows.
  std::shared_ptr<PredictionTable> table;
  ExportOptions exported;
  /// The number that follows --time-steps.
  std::int64_t timed_steps = 0;
  /// The page that --find-lr writes, if any.
  fs::path plot;
  /// The file of --check-plugin.
  fs::path checked_plugin;
  Placement placement;
  std::string backend;
  /// Whether -d names the backend, so that no other may take its place.
  bool backend_is_named = false;
  int visible_gpus = 0;
  /// The GPUs to choose from; empty for all.
  std::vector<int> devices;
  /// The number of runs that share this machine's cores, this one included.
  int jobs = 1;
  /// Whether the same command, with no further flag, goes on with the run.
  bool resumes_if_repeated = false;
  bool verbose = false;
  /// When the command began, for `trainer.train.max_seconds`.
  std::chrono::steady_clock::time_point started;

  bool trains() const { return mode != Mode::kValidate && !writes_files(); }
  /// Whether it makes files from the weights, which takes one rank and any time.
  bool writes_files() const { return mode == Mode::kPredict || mode == Mode::kExport; }
  bool reads_validation_set() const { return !writes_files() || exported.is_whole_model(); }
  bool needs_one_rank() const { return writes_files() || mode == Mode::kCheck; }
  /// Whether this is a training run that has saved, and so goes on from there if it starts again.
  bool has_checkpoint() const;

  /// Sets a key of `[meta]` in the config.
  void set_meta(const char* key, Value value);
  void turn_off(const char* key);

  Catalog catalog(RankMonitor& monitor) const;
  /// Checks the config against the plugins. Data that this task does not read need not exist.
  Config resolve(Catalog& catalog) const;
};

}  // namespace trainer::cli
