#include "core/cli/launch.h"

#include <unistd.h>

#include <iostream>

#include "core/base/error.h"
#include "core/base/status.h"
#include "core/config/load.h"
#include "core/config/parse.h"
#include "core/config/paths.h"
#include "core/dist/backend_choice.h"
#include "core/engine/models.h"
#include "core/engine/rank.h"
#include "core/engine/runtime.h"
#include "core/plugin/catalog.h"

namespace trainer::core {
namespace {

void print_to_stderr(const std::string& text) {
  // A rank that was killed may have left its progress bar on the line.
  std::cerr << (::isatty(STDERR_FILENO) == 1 ? "\r\x1b[K" : "") + text << std::flush;
}

/// A path from the command line, which the shell has already expanded.
Value literal_path(const std::string& path, const char* flag) {
  std::string escaped;
  for (const char letter : fs::absolute(path).string()) {
    escaped.append(letter == '$' ? 2 : 1, letter);
  }
  return make_string(escaped, {.source = flag});
}

void set_meta(Value& config, const char* key, Value value) {
  // If `meta` is no table, the check of the config says so.
  Value* meta = config.find("meta");
  if (meta == nullptr) {
    meta = &config.set("meta", {});
    meta->origin = config.origin;
  }
  if (meta->is_table()) {
    meta->set(key, std::move(value));
  }
}

void turn_off(Value& config, const char* key) {
  Value off;
  detail::write(off, false);
  set_meta(config, key, off);
}

/// Flags go into the config, so that the run folder's copy of it runs again without them.
void apply_flags(Value& config, const Options& options) {
  if (!options.plugin_paths.empty()) {
    Value folders;
    detail::make_list(folders);
    for (const std::string& folder : options.plugin_paths) {
      folders.items.push_back(literal_path(folder, "--plugin-path"));
    }
    if (const Value* own = find_path(config, "meta.plugin_path")) {
      std::ranges::copy(own->is == Value::Is::kList ? own->items : std::vector{*own},
                        std::back_inserter(folders.items));
    }
    set_meta(config, "plugin_path", folders);
  }
  if (!options.preloaded.empty()) {
    set_meta(config, "preloaded_model_path", literal_path(options.preloaded, "-P"));
  }
  if (options.no_strict) {
    turn_off(config, "strict_preload");
  }
}

/// -R takes no -P, yet a run that ended before its first checkpoint must start from its weights.
void recall_preloading(Value& config, const RunFolder& folder) {
  if (!fs::exists(folder.config())) {
    return;
  }
  Value saved;
  try {
    saved = parse_toml(read_file(folder.config(), kMaxConfigBytes), folder.config().string());
  } catch (const Error&) {
    if (fs::exists(folder.checkpoints() / "latest")) {
      return;  // The checkpoint has all that is needed.
    }
    throw;
  }
  for (const char* key : {"preloaded_model_path", "strict_preload"}) {
    if (const Value* value = find_path(saved, std::string("meta.") + key)) {
      set_meta(config, key, *value);
    }
  }
}

Task make_task(const Options& options) {
  Task task;
  task.config = load_config(options.configuration, options.overrides);
  task.verbose = options.verbose;
  apply_flags(task.config, options);
  if (!options.predict.empty()) {
    if (!fs::exists(options.predict)) {
      fail("--predict {}: there is no such file or folder", options.predict);
    }
    task.mode = Mode::kPredict;
    task.predict_input = options.predict;
    task.predict_output = options.output;
    return task;
  }
  if (!options.check_plugin.empty()) {
    task.mode = Mode::kCheck;
    task.checked_plugin = fs::absolute(options.check_plugin);
    return task;
  }
  RunFolder folder{options.output};
  if (!folder.exists() && options.resume) {
    folder = RunFolder::around(options.configuration);
  }
  if (!folder.exists()) {
    folder.root = read_meta(task.config).save_dir / fs::path(options.configuration).stem();
  }
  if (options.resume) {
    task.resume_from = folder;
    recall_preloading(task.config, folder);
  }
  if (options.dry_run) {
    task.mode = Mode::kDryRun;
  } else if (options.only_validation) {
    task.mode = Mode::kValidate;
    if (options.preloaded.empty() && !options.resume &&
        read_meta(task.config).preloaded_model_path) {
      print_to_stderr(
          "warning: scoring the weights that the config starts from; for a run's own, add -R\n");
    }
  }
  // Scoring keeps its results only where it is told to, and never among those of a training run.
  if (task.mode == Mode::kTrain ||
      (task.mode == Mode::kValidate && !options.resume && !options.output.empty())) {
    task.output = folder;
  }
  return task;
}

/// In a process of its own, since it runs plugins' code.
JobResult check(const Task& task) {
  return run_job({.name_ranks = false}, [&](int /*rank*/) {
    Catalog catalog = task.catalog();
    own_status().gpu_count = visible_gpus(task.resolve(catalog).settings.meta);
    return kExitDone;
  });
}

bool starts_mpi(const Task& task) {
  return task.placement.world_size > 1 && task.placement.meeting.needs_mpi(task.backend);
}

void place_ranks(Task& task, const Options& options, int gpus) {
  const auto unset = [](const std::string& /*name*/) { return std::optional<std::string>(); };
  task.placement = task.mode == Mode::kCheck ? place({}, gpus, unset)
                                             : place(options.placement, gpus, environment_variable);
  task.devices = options.placement.devices;
  if (task.needs_one_rank()) {
    task.placement.world_size = task.placement.ranks = 1;
    return;
  }
  const BackendChoice backend = choose_backend(options.placement, task.placement, gpus);
  task.backend = backend.name;
  if (!backend.warning.empty()) {
    print_to_stderr(fmt::format("warning: {}\n", backend.warning));
  }
  if (options.max_restarts > 0 && starts_mpi(task)) {
    fail(
        "--max-restarts cannot work here, since MPI starts only once in a job\nrun the command "
        "again with -R");
  }
}

JobResult run_ranks(const Task& task) {
  const Placement& placement = task.placement;
  const bool listens =
      placement.has_rank_zero() && placement.world_size > 1 && task.backend != "mpi";
  Rendezvous rendezvous =
      task.backend == "shm" ? Rendezvous(placement.ranks) : Rendezvous(placement.meeting, listens);
  // One file can take any time to predict.
  const bool predicts = task.mode == Mode::kPredict;
  return run_job({.ranks = placement.ranks,
                  .first_rank = placement.first_rank,
                  .has_remote_peers = !placement.has_all_ranks(),
                  .timeout = predicts ? std::nullopt : read_meta(task.config).timeout,
                  .name_ranks = !task.needs_one_rank()},
                 [&](int rank) { return run_rank(task, rank, rendezvous); });
}

/// A job that starts again goes on from its checkpoints, if it got as far as one.
void resume_if_saved(Task& task) {
  if (task.mode == Mode::kTrain &&
      (fs::exists(task.output.checkpoints()) || fs::exists(task.output.saved_marker()))) {
    task.resume_from = task.output;
  }
}

/// Rank 0 records every ending but those that it does not live to see.
void record_ending(const Task& task, const JobResult& result) {
  if (!task.output.exists() || !task.placement.has_rank_zero() || !result.reached_training ||
      result.exit_status == kExitDone) {
    return;
  }
  try {
    task.output.update_summary({{"status", result.error.empty() ? "interrupted" : "failed"},
                                {"error", result.error.empty() ? Json() : Json(result.error)}});
  } catch (const std::exception& error) {
    print_to_stderr(fmt::format("warning: {}\n", error.what()));
  }
}

}  // namespace

int report(const JobResult& result) {
  if (!result.error.empty()) {
    print_to_stderr(format_error(result.error));
  }
  return result.exit_status;
}

int launch(const Options& options) {
  Task task = make_task(options);
  const JobResult checked = check(task);
  if (checked.exit_status != kExitDone) {
    return report(checked);
  }
  place_ranks(task, options, checked.gpu_count);
  if (task.mode == Mode::kPredict && !task.placement.has_rank_zero()) {
    return kExitDone;
  }
  // Not by torchrun's count of restarts: each node has its own, and a refused folder raises it too.
  const std::string job = task.placement.job;
  const bool restarted = !job.empty() && task.output.is_claimed_by(job);
  std::optional<File> lock;
  if (task.output.exists() && task.placement.has_rank_zero()) {
    lock = claim_run_folder(task.output,
                            options.resume || (restarted && fs::exists(task.output.config())), job);
  }
  if (restarted) {
    resume_if_saved(task);
  }
  for (int restarts = 0;;) {
    JobResult result = run_ranks(task);
    record_ending(task, result);
    const bool blames_layout =
        result.error.find(kViewError) != std::string::npos && read_meta(task.config).channels_last;
    if (blames_layout && !starts_mpi(task)) {
      print_to_stderr(
          "warning: a view() cannot take channels-last tensors, so the run starts again "
          "without that layout; reshape() takes both\n");
      turn_off(task.config, "channels_last");
    } else if (result.may_restart && task.mode == Mode::kTrain && restarts < options.max_restarts) {
      report(result);
      print_to_stderr(fmt::format("restart {} of {}\n", ++restarts, options.max_restarts));
    } else {
      result.error += blames_layout ? "\nor set meta.channels_last = false" : "";
      return report(result);
    }
    resume_if_saved(task);
  }
}

}  // namespace trainer::core
