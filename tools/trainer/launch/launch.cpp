#include "tools/trainer/launch/launch.h"

#include "core/config/expand_path.h"
#include "core/dist/group.h"
#include "core/plugin/runtime_plugins.h"
#include "tools/common/process_setup.h"
#include "tools/common/run_claim.h"
#include "tools/trainer/launch/backend_choice.h"
#include "tools/trainer/launch/make_task.h"
#include "tools/trainer/rank/rank.h"
#include "tools/trainer/rank/terminal.h"

namespace trainer::cli {
namespace {

/// Checks the config against the plugins. That runs their code, and so is a job of its own.
JobResult check_task(const Task& task, bool fork) {
  return run_job({.name_ranks = false, .fork = fork}, [&](int /*rank*/, RankStatus& status) {
    Catalog catalog = task.catalog(status);
    status.gpu_count = visible_gpus(task.resolve(catalog).settings.meta);
    return kExitDone;
  });
}

void place_ranks(Task& task, const Options& options, int gpus) {
  const auto unset = [](const std::string& /*name*/) { return std::optional<std::string>(); };
  PlacementFlags flags = options.placement;
  flags.one_rank_by_default = flags.one_rank_by_default || options.no_fork;
  task.placement =
      task.mode == Mode::kCheck ? place({}, gpus, unset) : place(flags, gpus, environment_variable);
  task.visible_gpus = gpus;
  task.devices = options.placement.devices;
  if (task.needs_one_rank()) {
    task.placement.world_size = task.placement.ranks = 1;
    return;
  }
  if (options.no_fork && task.placement.ranks > 1) {
    fail("--no-fork runs one rank, and this command asks for {}\nuse -W 1, or leave out --no-fork",
         task.placement.ranks);
  }
  const BackendChoice backend = choose_backend(options.placement, task.placement, gpus);
  task.backend = backend.name;
  task.backend_is_named = !options.placement.backend.empty();
  if (!backend.warning.empty()) {
    print_warning(backend.warning);
  }
  if (options.max_restarts > 0 && task.placement.world_size > 1 &&
      starts_mpi(task.placement, task.backend)) {
    fail(
        "--max-restarts cannot work here, since MPI starts only once in a job\nleave it out, and "
        "after a failure run the command again with -R");
  }
}

void update_status(const Task& task, const Json& fields, std::string_view if_status = {}) {
  try {
    if (task.output.exists() && task.placement.has_rank_zero() && !task.output.was_deleted()) {
      task.output.update_summary(fields, if_status);
    }
  } catch (const std::exception& error) {
    print_warning(task.output.shown(error.what()));
  }
}

JobResult run_ranks(const Task& task, bool fork) {
  const Placement& placement = task.placement;
  bool needs_store = placement.world_size > 1;
  if (needs_store && task.backend != kGloo) {
    auto& backend = runtime_plugin<host::BackendPlugin>(task.backend);
    backend.before_fork(placement.ranks);
    needs_store = !backend.serves_cpu();
  }
  Rendezvous rendezvous(placement.rendezvous, needs_store && placement.has_rank_zero(),
                        /*follows_a_job=*/task.resume_from.exists());
  return run_job(
      {.ranks = placement.ranks,
       .first_rank = placement.first_rank,
       .has_remote_peers = !placement.has_all_ranks(),
       .timeout = task.writes_files() ? std::nullopt : read_meta(task.config).timeout,
       .name_ranks = !task.needs_one_rank(),
       .fork = fork,
       // mpirun kills the whole job a moment later, and a restarted job waits for this status.
       .on_stop = [&] { update_status(task, {{"status", "interrupted"}}, "running"); }},
      [&](int rank, RankStatus& status) { return run_rank(task, rank, rendezvous, status); });
}

/// Rank 0 records every ending but those that it does not live to see.
void record_ending(const Task& task, const JobResult& result) {
  if (result.reached_training && result.exit_status != kExitDone) {
    update_status(task, {{"status", result.error.empty() ? "interrupted" : "failed"},
                         {"error", result.error.empty() ? Json() : Json(result.error)}});
  }
}

RunClaim claim_output(Task& task, const Options& options, bool may_resume) {
  using Intent = RunClaim::Intent;
  const Intent otherwise = may_resume ? Intent::kStartOrResume : Intent::kStart;
  RunClaim claim(task.output,
                 {.intent = options.resume ? Intent::kResume : otherwise,
                  .job = task.placement.job,
                  .patience = read_meta(task.config).timeout.value_or(INFINITY),
                  .on_wait = [](const std::string& text) { print_to_stderr(text + "\n"); }});
  if (task.resume_from.exists()) {
    task.resume_from = task.output;
  }
  return claim;
}

}  // namespace

int launch(const Options& options) {
  Task task = make_task(options);
  const JobResult checked = check_task(task, !options.no_fork);
  if (checked.exit_status != kExitDone) {
    return report(checked);
  }
  place_ranks(task, options, checked.gpu_count);
  if (task.writes_files() && !task.placement.has_rank_zero()) {
    return kExitDone;
  }
  // Not by torchrun's count of restarts: each node has its own, and a refused folder raises it too.
  const bool may_resume =
      options.resume_if_exists || RunClaim::was_made_for(task.output, task.placement.job);
  std::optional<RunClaim> claim;
  if (task.output.exists() && task.placement.has_rank_zero()) {
    claim = claim_output(task, options, may_resume);
  }
  for (int restarts = 0;; ++restarts) {
    if ((may_resume || restarts > 0) && task.has_checkpoint()) {
      task.resume_from = task.output;
    }
    const JobResult result = run_ranks(task, !options.no_fork);
    record_ending(task, result);
    const int exit_status = report(result);
    if (!result.may_restart || task.mode != Mode::kTrain || restarts == options.max_restarts ||
        task.output.was_deleted()) {
      return exit_status;
    }
    if (result.dropped_channels_last) {
      task.turn_off("channels_last");
    }
    print_to_stderr(fmt::format("restart {} of {}\n", restarts + 1, options.max_restarts));
  }
}

}  // namespace trainer::cli
