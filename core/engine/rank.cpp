#include "core/engine/rank.h"

#include "core/base/guard.h"
#include "core/base/text.h"
#include "core/checkpoint/store.h"
#include "core/dist/threads.h"
#include "core/engine/agreement.h"
#include "core/engine/checkup.h"
#include "core/engine/evaluate.h"
#include "core/engine/loop.h"
#include "core/engine/predict.h"
#include "core/engine/restore.h"
#include "core/engine/stepper.h"
#include "core/report/model_summary.h"

namespace trainer::core {
namespace {

void introduce(Run& run, Assembly& assembly) {
  for (const NamedModel& model : assembly.models.all()) {
    run.log.info(model_summary(model.label(), model.model()));
  }
  run.log.info(counted(run.group.size(), "rank") + " " + run.runtime.to_string() +
               (run.group.size() > 1 ? ", joined by " + run.task.backend : ""));
  if (assembly.training) {
    const Sampler& sampler = assembly.training->sampler;
    run.log.info(fmt::format("{} in global batches of {}: {} an epoch, {} in all",
                             counted(sampler.dataset_size, "training sample"), sampler.global_batch,
                             counted(run.steps_per_epoch, "step"), with_commas(run.total_steps)));
  }
}

/// The first changes to the run folder. Until here, a mistake has cost nothing.
void open_records(Run& run, const std::optional<Checkpoint>& resumed) {
  const RunFolder& folder = run.task.output;
  if (!folder.exists() || !run.group.is_main()) {
    return;
  }
  run.log.info("run folder: " + folder.root.string());
  // summary.json has only the latest builds, and the log has those of every start.
  for (const Library& library : run.catalog.libraries()) {
    if (library.refusal.empty() && !library.sha256.empty()) {
      run.log.debug(fmt::format("plugin {}, version {}, sha256 {}", library.file.string(),
                                library.stamp.version, library.sha256));
    }
  }
  // Its config is what makes a folder one that -R can train in.
  if (run.task.trains()) {
    replace_file(folder.config(), to_toml(*run.config.resolved));
  }
  if (resumed) {
    CheckpointStore(folder.checkpoints()).rewind_to(*resumed);
  }
  run.history.emplace(folder, run.position.step,
                      resumed ? resumed->manifest().log_sizes : LogSizes{});
}

int dry_run(Run& run, Assembly& assembly) {
  assembly.fire(Event::kStart);
  assembly.fire(Event::kEpochStart);
  Stepper stepper(run, assembly);
  stepper.step({Loader(assembly.training.value(), run.position.epoch, run.position.offset).next()});
  stepper.settle();
  run.log.info(fmt::format("one training batch: loss {:#.4g}", stepper.latest_loss()));
  if (const auto evaluation = assembly.validation ? evaluate(run, assembly, 1) : std::nullopt) {
    run.log.info("one validation batch: " + evaluation->to_string());
    run.scores = evaluation->scores;
    // One batch need not have every part of a score, such as each folder's.
    const std::string family = run.monitor().substr(0, run.monitor().find('/'));
    if (run.needs_monitor() && std::ranges::none_of(run.scores, [&](const auto& score) {
          return score.first == family || score.first.starts_with(family + "/");
        })) {
      throw SharedError(run.missing_monitor());
    }
  }
  assembly.fire(Event::kEnd);
  run.log.info("the dry run passed, and nothing was kept");
  return kExitDone;
}

int validate_only(Run& run, Assembly& assembly) {
  assembly.fire(Event::kStart);
  const auto evaluation = evaluate(run, assembly);
  assembly.fire(Event::kEnd);
  if (!evaluation) {
    return kExitSignalBase +
           std::ranges::max(run.group.exchange(own_status().stop_signal.load())).get<int>();
  }
  run.log.info("validation: " + evaluation->to_string() + evaluation->details());
  if (run.history) {
    run.history->add({.phase = "validation", .samples = evaluation->samples}, evaluation->scores);
    run.update_summary({{"status", "completed"}, {"steps", 0}, {"scores", evaluation->scores}});
  }
  return kExitDone;
}

Seat seat_of(const Task& task, const Group& group) {
  const std::string cores = cores_id();
  return {.local_rank = task.placement.first_local_rank + group.rank() - task.placement.first_rank,
          .ranks_on_these_cores =
              static_cast<int>(std::ranges::count(group.exchange_bytes(cores), cores)),
          .devices = task.devices};
}

int work(Task task, const Group& group, Log& log) {
  const TorchWarnings torch_warnings(log);
  Catalog catalog = task.catalog();
  const Config config = task.resolve(catalog);
  for (const auto& warnings : {catalog.warnings(), config.warnings}) {
    for (const std::string& warning : warnings) {
      log.warn_once(warning);
    }
  }
  if (!task.placement.has_all_ranks()) {
    agree_on_task(task, config, group, log);
  }
  agree_on_plugins(catalog.builds(), group, log);
  Run run{.task = task,
          .catalog = catalog,
          .config = config,
          .group = group,
          .log = log,
          .runtime = configure_runtime(config.settings.meta, seat_of(task, group), log)};
  if (task.mode == Mode::kCheck) {
    return check_up(run);
  }
  Assembly assembly(run);
  const std::optional<Checkpoint> resumed = restore(run, assembly);
  if (task.mode == Mode::kPredict) {
    return predict(run, assembly);
  }
  if (assembly.training) {
    plan_steps(run, assembly.training->sampler);
  }
  introduce(run, assembly);
  if (task.mode == Mode::kDryRun) {
    return dry_run(run, assembly);
  }
  group.barrier();
  open_records(run, resumed);
  group.barrier();
  own_status().training = true;
  return task.mode == Mode::kTrain ? train(run, assembly) : validate_only(run, assembly);
}

}  // namespace

int run_rank(const Task& task, int rank, Rendezvous& rendezvous) {
  // No file until rank 0 has answered, which shows that the folder is this run's.
  std::optional<Log> log(std::in_place, rank, fs::path(), task.verbose);
  // Never destroyed: closing it would fail the other ranks before this one has said why it ends,
  // and could wait for ever on a collective that they will not join.
  const Group* group = nullptr;
  try {
    group =
        new Group({.rank = rank, .world_size = task.placement.world_size, .backend = task.backend},
                  rendezvous);
    log.emplace(rank, task.output.log(rank), task.verbose);
    const int status = work(task, *group, *log);
    group->barrier();
    disconnect();
    return status;
  } catch (const std::exception& error) {
    const std::string text = current_error_text();
    const std::string backtrace = current_backtrace();
    const std::string in_full = backtrace.empty() ? text : text + "\n" + backtrace;
    if (log) {
      log->error(task.verbose ? in_full : text);
    }
    own_status().error_is_shared = dynamic_cast<const SharedError*>(&error) != nullptr;
    own_status().set_error(task.verbose ? in_full : text);
    return kExitFailure;
  }
}

}  // namespace trainer::core
