#include "tools/trainer/rank/rank.h"

#include "core/base/error_context.h"
#include "core/base/text.h"
#include "core/plugin/catalog.h"
#include "core/train/session.h"
#include "tools/common/preflight.h"
#include "tools/common/process_setup.h"
#include "tools/common/time_limit.h"
#include "tools/common/weights/preload.h"
#include "tools/trainer/check/plugin_check.h"
#include "tools/trainer/export/model.h"
#include "tools/trainer/gpu_errors.h"
#include "tools/trainer/launch/config_consistency.h"
#include "tools/trainer/launch/hub_files.h"
#include "tools/trainer/launch/join_ranks.h"
#include "tools/trainer/rank/lr_finder.h"
#include "tools/trainer/rank/model_summary.h"
#include "tools/trainer/rank/predict.h"
#include "tools/trainer/rank/step_timing.h"
#include "tools/trainer/rank/terminal_sink.h"
#include "tools/trainer/tables.h"

namespace trainer::cli {
namespace {

void describe_run(const Task& task, const RankContext& rank, Session& session) {
  for (const NamedModel& model : session.components().models.all()) {
    rank.log.info(model_summary(model.label().text, model.model()));
  }
  rank.log.info(counted(rank.group.size(), "rank") + " " + rank.runtime.to_string() +
                (rank.group.process_group() ? ", joined by " + task.backend : ""));
  if (const auto& training = session.components().training) {
    rank.log.info(fmt::format("{} in global batches of {}: {} an epoch, {} in all",
                              counted(training->sampler.epoch_size, "training sample"),
                              training->sampler.global_batch,
                              counted(session.schedule().steps_per_epoch(), "step"),
                              with_commas(session.schedule().total_steps())));
  }
}

void describe_output(const RunFolder& folder, const Catalog& catalog, Log& log) {
  log.info("run folder: " + folder.location().string());
  // summary.json has only the latest builds, and the log has those of every start.
  for (const Library& library : catalog.libraries()) {
    if (library.refusal.empty() && !library.sha256.empty()) {
      log.debug(fmt::format("plugin {}, version {}, sha256 {}", library.file.string(),
                            library.stamp.version, library.sha256));
    }
  }
}

int dry_run(Session& session, Log& log) {
  session.start();
  session.step(/*max_batches=*/1);
  session.wait_for_step();
  log.info(fmt::format("one training batch: loss {:#.4g}", session.latest_loss()));
  if (const auto result = session.components().validation ? session.evaluate(1) : std::nullopt) {
    log.info("one validation batch: " + scores_line(result->scores, result->samples));
    session.scores().check_partial_scores();
  }
  session.finish();
  log.info("the dry run passed, and nothing was kept");
  return kExitDone;
}

int validate_only(Session& session, const RankContext& rank, const Interrupts& interrupts) {
  session.start();
  const auto result = session.evaluate();
  session.finish();
  if (!result) {
    return kExitSignalBase +
           std::ranges::max(rank.group.all_gather(interrupts.stop.load())).get<int>();
  }
  rank.log.info("validation: " + scores_line(result->scores, result->samples) +
                score_details(result->scores));
  session.write_evaluation(*result);
  return kExitDone;
}

void describe_end(std::string_view outcome, Session& session, const RunFolder& folder, Log& log) {
  std::string text = fmt::format("{} at step {}", outcome, session.state().step);
  if (const Throughput& throughput = session.throughput(); throughput.steps > 0) {
    text +=
        fmt::format(", after {} of training at {} samples/s", as_duration(throughput.spent.count()),
                    as_rate(throughput.samples_per_second()));
  }
  if (const auto& best = session.scores().best()) {
    text += fmt::format("\nbest {}: {:#.4g}, at step {}, with the weights of {}", best->monitor,
                        best->score, best->step, folder.shown(folder.checkpoints() / "best"));
  }
  log.info(fmt::format("{}\nlatest weights: {}", text,
                       folder.shown(folder.checkpoints() / "latest/model.safetensors")));
  if (!session.components().models.adapted_weights().empty()) {
    log.info("that file has only what was trained; --export writes the whole model");
  }
  if (const std::int64_t skipped = session.state().skipped_samples; skipped > 0) {
    log.warn_once(fmt::format("in all its epochs, the run skipped {} that could not be used",
                              counted(skipped, "training sample")));
  }
}

int train(Session& session, const RankContext& rank, const Task& task, Terminal& terminal) {
  const RunFolder& folder = task.output;
  Log& log = rank.log;
  using Status = Session::Outcome::Status;
  const Session::Outcome outcome = session.fit([&] { run_preflight(session); });
  terminal.set_status("");
  if (outcome.status == Status::kInterrupted) {
    const bool is_out_of_time = outcome.interrupt == TimeLimit::kInterrupt;
    describe_end(is_out_of_time ? "saved and stopped by trainer.train.max_seconds"
                                : fmt::format("saved and stopped by signal {}", outcome.interrupt),
                 session, folder, log);
    if (is_out_of_time && session.throughput().steps == 0) {
      log.warn_once("the time ran out in a validation, before any step; raise max_seconds");
    }
    const char* flags =
        rank.settings().meta.preloaded_model_path ? "with -R and without -P" : "with -R";
    log.info(fmt::format("to go on, run the same command {}",
                         task.resumes_if_repeated ? "again" : flags));
    return is_out_of_time ? kExitDone : kExitSignalBase + outcome.interrupt;
  }
  if (outcome.status == Status::kStopped) {
    log.info(session.state().stop_reason);
  }
  describe_end(outcome.status == Status::kStopped ? "stopped early" : "done", session, folder, log);
  return kExitDone;
}

/// The steps of a command that takes them itself, whatever length the config gives the run.
std::int64_t steps_outside_schedule(const Task& task) {
  if (task.mode == Mode::kFindLr) {
    return kLrFinderSteps;
  }
  return task.mode == Mode::kTime ? kWarmUpSteps + task.timed_steps : 0;
}

int run_session(Task& task, const RankContext& rank, Catalog& catalog, Terminal& terminal,
                RankStatus& status) {
  if (task.mode == Mode::kCheck) {
    return check_components(rank, catalog.components_of_first(), status.interrupts);
  }
  TerminalSink progress(terminal, rank.log, rank.group.is_main(),
                        rank.settings().trainer.train.epochs);
  const Stage scoring = task.reads_validation_set() ? Stage::kValidate : Stage::kPredict;
  TimeLimit time_limit(status.interrupts, task.started);
  Session session(rank, status.interrupts,
                  {.stage = task.trains() ? Stage::kTrain : scoring,
                   .output = task.output,
                   .min_epochs = steps_outside_schedule(task),
                   .resume_from = task.resume_from});
  if (task.writes_files() && !rank.settings().meta.preloaded_model_path &&
      !names_own_weights(session.components())) {
    fail("{} needs -P, since the config names no weights for its model",
         task.mode == Mode::kPredict ? "--predict" : "--export");
  }
  load_or_preload(session);
  if (task.mode == Mode::kPredict) {
    session.components().models.merge_adapters();
    predict_files(task, rank, session, status);
    return kExitDone;
  }
  if (task.mode == Mode::kExport) {
    export_model(task.exported, rank, session);
    return kExitDone;
  }
  if (task.mode == Mode::kFindLr) {
    find_lr(session, task.plot);
    return kExitDone;
  }
  describe_run(task, rank, session);
  if (task.mode == Mode::kDryRun) {
    return dry_run(session, rank.log);
  }
  if (task.mode == Mode::kTime) {
    Json timing = time_steps(task.timed_steps, session, rank, status);
    timing["backend"] = task.backend;
    rank.log.info(dump(timing));
    return kExitDone;
  }
  if (task.output.exists() && rank.group.is_main()) {
    describe_output(task.output, catalog, rank.log);
  }
  if (task.mode == Mode::kTrain && task.placement.launcher == Launcher::kMpirun) {
    rank.log.info(
        "to save and stop, send SIGUSR2 to mpirun; after SIGTERM or Ctrl-C, it kills the ranks "
        "too soon for that");
  }
  session.add_sink(progress);
  if (task.mode == Mode::kTrain) {
    time_limit.watch(session);
  }
  session.open_run_folder();
  status.training = true;
  return task.mode == Mode::kTrain ? train(session, rank, task, terminal)
                                   : validate_only(session, rank, status.interrupts);
}

std::optional<c10::Device> gpu_of(const Task& task, int rank) {
  if (task.visible_gpus == 0) {
    return std::nullopt;
  }
  const int local_rank = task.placement.first_local_rank + rank - task.placement.first_rank;
  return c10::Device{device_plugin().type(), static_cast<c10::DeviceIndex>(choose_gpu(
                                                 task.devices, task.visible_gpus, local_rank))};
}

/// Changes the task's backend to Gloo if NCCL turns out not to suit the ranks' GPUs.
SharedStore meet(Task& task, const GroupOptions& member, Rendezvous& rendezvous, Log& log) {
  SharedStore shared = join_ranks(member, rendezvous);
  if (const std::string obstacle = obstacle_to_backend(member, *shared.store); !obstacle.empty()) {
    if (task.backend_is_named) {
      throw SharedError(fmt::format("-d nccl: {}\nor use -d gloo", obstacle));
    }
    log.warn_once("using Gloo, which is slower: " + obstacle);
    task.backend = kGloo;
    shared.only_gloo = true;
  }
  return shared;
}

/// "[model] vision.CNN or [loss_function] std.cross_entropy"
std::string models_and_loss(const Config& config) {
  const auto label_of = [](const Value& slot) {
    return fmt::format("[{}] {}", slot.location, slot.find("path")->text);
  };
  std::vector<std::string> names;
  for (const auto& entry : config.settings.models) {
    names.push_back(label_of(*entry.second.config));
  }
  if (const auto& loss = config.settings.loss_function) {
    names.push_back(label_of(*loss->config));
  }
  return fmt::to_string(fmt::join(names, " or "));
}

Runtime set_up_process(const Task& task, const MetaSettings& meta, const Group& group, Log& log) {
  const std::string cores = cores_id();
  const auto sharing = std::ranges::count(group.all_gather_bytes(cores), cores);
  return configure_runtime(meta, gpu_of(task, group.rank()).value_or(c10::kCPU),
                           static_cast<int>(sharing) * task.jobs, log);
}

int do_task(Task& task, const Group& group, Terminal& terminal, Log& log, RankStatus& status) {
  const TorchWarnings torch_warnings(log);
  Catalog catalog = task.catalog(status);
  Config config = task.resolve(catalog);
  for (const auto& warnings : {catalog.warnings(), config.warnings}) {
    for (const std::string& warning : warnings) {
      log.warn_once(warning);
    }
  }
  if (!task.placement.has_all_ranks()) {
    check_same_task(task, config, group, log);
  }
  status.suspects = models_and_loss(config);
  check_same_plugins(catalog.builds(), group, log);
  const auto fetch_from_hub = [&](const RunFolder& run) {
    fetch_hub_files(config, {.group = group,
                             .log = log,
                             .monitor = status,
                             .resume_from = run,
                             .set_status = std::bind_front(&Terminal::set_status, &terminal)});
  };
  fetch_from_hub(task.resume_from);
  const RankContext rank{.config = config,
                         .find_component = catalog.finder(),
                         .plugins = catalog.builds(),
                         .group = group,
                         .log = log,
                         .monitor = status,
                         .runtime = set_up_process(task, config.settings.meta, group, log),
                         .weight_files = weight_files()};
  try {
    return run_session(task, rank, catalog, terminal, status);
  } catch (const ChannelsLastConflict&) {
    log.warn_once(
        "a view() cannot take channels-last tensors, so the run goes without that layout; "
        "reshape() takes both layouts");
  }
  status.dropped_channels_last = true;
  task.turn_off("channels_last");
  config = task.resolve(catalog);
  // Only rank 0 is sure to see the run folder, and it has finished writing there.
  if (group.all_gather(task.has_checkpoint()).front() == true) {
    task.resume_from = task.output;
  }
  fetch_from_hub(task.resume_from);
  return run_session(task, rank, catalog, terminal, status);
}

/// Only the process that started rank 0 holds the run folder. If that has moved, the others follow,
/// or on a restart they would write to whatever has its old name.
void follow_run_folder(Task& task, const Group& group) {
  const bool has_moved = group.is_main() && task.output.has_moved();
  const std::string moved_to =
      group.all_gather_bytes(has_moved ? task.output.location().string() : "").front();
  if (!moved_to.empty() && !task.placement.has_rank_zero()) {
    task.output = RunFolder(moved_to);
  }
}

/// The exception being handled, in the user's terms.
std::string explain_failure(const RunFolder& output, bool verbose, const RankStatus& status) {
  const std::string cause = output.shown(current_error_text());
  std::string text = explain_gpu_error(cause, status.suspects).value_or(cause);
  if (output.was_deleted()) {
    text = "the run folder was deleted, or moved to another file system, while the run went on: " +
           text.substr(0, text.find('\n'));
  } else if (text.find("more than 1 value per channel") != std::string::npos) {
    text +=
        "\nBatchNorm got a batch of one sample; raise the batch_size, or for an epoch's last "
        "batch, set train_dataset.dataloader.drop_last = true";
  }
  const std::string backtrace = verbose ? current_backtrace() : "";
  return backtrace.empty() ? text : text + "\n" + backtrace;
}

}  // namespace

int run_rank(Task task, int rank, Rendezvous& rendezvous, RankStatus& status) {
  Terminal terminal;
  const Log::Listener show = [&](Log::Level level, std::string_view message) {
    terminal.show_message(rank, task.verbose, level, message);
  };
  // There is no log file until rank 0 has answered, which shows that the folder is this run's.
  Log log({}, show);
  try {
    const GroupOptions member{.rank = rank,
                              .world_size = task.placement.world_size,
                              .backend = task.backend,
                              .monitor = &status,
                              .gpu = gpu_of(task, rank),
                              .connect_alone = task.backend == "nccl"};
    // The group is never destroyed. Closing it would fail the other ranks before this one has said
    // why it ends, and could wait for ever on a collective that they will not join.
    const Group& group = *new Group(member, [&] { return meet(task, member, rendezvous, log); });
    if (!task.placement.has_all_ranks()) {
      follow_run_folder(task, group);
    }
    log = Log(task.output.log(rank), show);
    const int exit_status = do_task(task, group, terminal, log, status);
    group.disconnect();
    leave_ranks(member, rendezvous);
    return exit_status;
  } catch (const std::exception& error) {
    const std::string text = explain_failure(task.output, task.verbose, status);
    log.error(text);
    status.is_mistake = dynamic_cast<const ConfigMistake*>(&error) != nullptr;
    status.error_is_shared = dynamic_cast<const SharedError*>(&error) != nullptr;
    status.set_error(text);
    return kExitFailure;
  }
}

}  // namespace trainer::cli
