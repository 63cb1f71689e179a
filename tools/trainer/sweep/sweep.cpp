#include "tools/trainer/sweep/sweep.h"

#include <sys/mman.h>

#include <bitset>
#include <numeric>

#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "core/config/load.h"
#include "core/config/parse.h"
#include "tools/common/process_setup.h"
#include "tools/common/time_limit.h"
#include "tools/trainer/compare/table.h"
#include "tools/trainer/launch/launch.h"
#include "tools/trainer/launch/make_task.h"
#include "tools/trainer/rank/terminal.h"
#include "tools/trainer/sweep/trial_changes.h"
#include "tools/trainer/sweep/trial_pool.h"
#include "tools/trainer/sweep/trials.h"

namespace trainer::cli {
namespace {

/// What the check finds out. It runs in a process of its own, since it loads plugins.
struct Findings {
  std::bitset<kMaxTrials> is_done;
  std::bitset<kMaxTrials> uses_gpus;
  /// The lowest `trainer.train.max_seconds`.
  double max_seconds = INFINITY;
};

bool has_finished(const RunFolder& folder) {
  const std::string status = folder.status();
  return status == "completed" || status == "stopped";
}

/// Whether the folder's run needs no further start. With `again`, a finished one gets that, so that
/// a tracker can send what it has missed. Throws if the run has trained with other settings.
bool is_done_with(const RunFolder& folder, const Value& config, bool again) {
  if (!has_content(folder.checkpoints()) || !fs::exists(folder.config())) {
    return false;
  }
  const TrialChanges changes(
      parse_toml(read_file(folder.config(), kMaxConfigBytes), folder.config().string()), config);
  if (!changes.refused.empty()) {
    fail("{} has a run with other settings\n{}\nundo the change, or choose another -o",
         folder.location().string(), fmt::join(changes.refused, "\n"));
  }
  // A run that has stopped early would train on after any change of its callbacks.
  return has_finished(folder) &&
         (!again || (folder.status() == "stopped" && changes.has_other_tracking));
}

class Sweep {
 public:
  explicit Sweep(Options options)
      : options_(std::move(options)), trials_(plan_trials(options_.sweep)) {
    if (options_.output.empty()) {
      options_.output =
          read_meta(load_config(options_.configuration, options_.overrides)).save_dir /
          (fs::path(options_.configuration).stem().string() + "_sweep");
    }
    if (RunFolder(options_.output).holds_run()) {
      fail("{} is a run's folder, and a sweep needs one for its runs; choose another with -o",
           options_.output);
    }
    if (options_.sweep.trial >= trials_.size()) {
      fail("--trial {}: this sweep has the trials 0 to {}", options_.sweep.trial.value_or(0),
           trials_.size() - 1);
    }
    options_.sweep.jobs = std::min(options_.sweep.jobs, static_cast<int>(trials_.size()));
    // A rank for each GPU would make the global batch depend on the machine.
    options_.placement.one_rank_by_default = true;
  }

  int run() {
    const JobResult checked = check();
    if (checked.exit_status != kExitDone) {
      return report(checked);
    }
    if (const auto& trial = options_.sweep.trial) {
      print(fmt::format("{}: {}\n", label(*trial),
                        findings_->is_done[*trial] ? "finished earlier" : "started"));
      return findings_->is_done[*trial] ? kExitDone : launch(options_of(*trial));
    }
    gpus_ = options_.placement.devices;
    if (gpus_.empty()) {
      gpus_.resize(static_cast<std::size_t>(checked.gpu_count));
      std::iota(gpus_.begin(), gpus_.end(), 0);
    }
    const Placement placement = place(options_.placement, checked.gpu_count, environment_variable);
    if (placement.launcher != Launcher::kOwn && placement.world_size > 1) {
      fail("under a launcher of several ranks, a sweep runs one trial; choose it with --trial N");
    }
    return run_all();
  }

 private:
  std::string label(std::size_t trial) const {
    return fmt::format("trial {} ({})", trial, trials_[trial].name);
  }
  RunFolder folder_of(std::size_t trial) const {
    return RunFolder(fs::path(options_.output) / trials_[trial].name);
  }

  Options options_of(std::size_t trial) const {
    Options options = options_;
    options.output = folder_of(trial).root();
    options.resume = false;
    options.resume_if_exists = !options.dry_run;
    std::ranges::copy(trials_[trial].overrides, std::back_inserter(options.overrides));
    return options;
  }

  JobResult check() {
    void* shared = ::mmap(nullptr, sizeof(Findings), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
      fail("cannot check the trials: {}", last_system_error());
    }
    findings_ = new (shared) Findings;
    return run_job({.name_ranks = false, .fork = !options_.no_fork},
                   [&](int /*rank*/, RankStatus& status) { return check_trials(status); });
  }

  int check_trials(RankStatus& status) {
    std::map<std::vector<fs::path>, Catalog> catalogs;
    std::map<std::string, std::size_t> configs;
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      try {
        Options options = options_of(trial);
        // Another task of a job array may be writing to the other folders.
        const bool will_run = options.sweep.trial.value_or(trial) == trial && !options.dry_run;
        // A resume would fill in the saved starting weights, and so hide a change of them.
        options.resume_if_exists = false;
        const Task task = make_task(options);
        const auto folders = read_meta(task.config).plugin_path;
        const Config config =
            task.resolve(catalogs.try_emplace(folders, folders, "", status).first->second);
        if (const auto [same, is_new] = configs.emplace(to_toml(*config.resolved), trial);
            !is_new) {
          fail("its config is that of {}; another key or a flag overrides the swept key",
               label(same->second));
        }
        findings_->max_seconds = std::min(
            findings_->max_seconds, config.settings.trainer.train.max_seconds.value_or(INFINITY));
        const int gpus = visible_gpus(config.settings.meta);
        status.gpu_count = std::max<int>(status.gpu_count, gpus);
        findings_->uses_gpus[trial] = gpus > 0;
        findings_->is_done[trial] =
            will_run && is_done_with(folder_of(trial), *config.resolved, options_.resume);
      } catch (const Error& error) {
        fail("{} cannot run, so no trial was started\n{}", label(trial), error.what());
      }
    }
    return kExitDone;
  }

  /// Slots take turns if there are too few GPUs for each to have its own.
  int run_trial(std::size_t trial, int slot) const {
    Options options = options_of(trial);
    options.placement.devices.clear();
    const int ranks = options.placement.world_size.value_or(1);
    for (int rank = 0;
         findings_->uses_gpus[trial] && rank < std::min<int>(ranks, static_cast<int>(gpus_.size()));
         ++rank) {
      options.placement.devices.push_back(
          gpus_[static_cast<std::size_t>((slot * ranks) + rank) % gpus_.size()]);
    }
    return launch(options);
  }

  bool has_time() const {
    const double limit = findings_->max_seconds;
    const Seconds passed = TimeLimit::Clock::now() - options_.started;
    return !is_out_of_time_ &&
           (std::isinf(limit) || passed.count() < limit - TimeLimit::reserve(limit));
  }

  void note_end(std::size_t trial, int exit_status, const std::string& errors) {
    for (const std::string& line : split(errors, '\n')) {
      print_to_stderr(fmt::format("trial {}: {}\n", trial, line));
    }
    const bool is_done =
        exit_status == kExitDone && (options_.dry_run || has_finished(folder_of(trial)));
    findings_->is_done[trial] = is_done;
    std::string outcome = is_done ? "finished" : "stopped before its end";
    if (exit_status != kExitDone &&
        (exit_status <= kExitSignalBase || exit_status == kExitSignalBase + SIGKILL)) {
      failed_.push_back(label(trial));
      outcome = "failed";
    }
    is_out_of_time_ = is_out_of_time_ || (exit_status == kExitDone && !is_done);
    has_all_succeeded_ = has_all_succeeded_ && exit_status == kExitDone;
    print(fmt::format("{}: {}\n", label(trial), outcome));
  }

  int run_all() {
    std::vector<std::size_t> left;
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      if (!findings_->is_done[trial]) {
        left.push_back(trial);
      }
    }
    print(fmt::format("{} in {}, {} to run\n", counted(std::ssize(trials_), "trial"),
                      options_.output, left.size()));
    const int signal =
        run_pool(left, {.jobs = options_.sweep.jobs,
                        .has_time = std::bind_front(&Sweep::has_time, this),
                        .on_start = [&](std::size_t trial) { print(label(trial) + ": started\n"); },
                        .run = std::bind_front(&Sweep::run_trial, this),
                        .on_end = std::bind_front(&Sweep::note_end, this)});
    show_results();
    if (!failed_.empty()) {
      print_error(fmt::format("{} of {} failed: {}", failed_.size(),
                              counted(std::ssize(trials_), "trial"), some_of(failed_)));
    }
    if (signal != 0) {
      return kExitSignalBase + signal;
    }
    return has_all_succeeded_ ? kExitDone : kExitFailure;
  }

  void show_results() const {
    std::vector<fs::path> folders;
    for (std::size_t trial = 0; trial < trials_.size() && !options_.dry_run; ++trial) {
      if (folder_of(trial).holds_run()) {
        folders.push_back(folder_of(trial).root());
      }
    }
    if (!folders.empty()) {
      print("\n" + comparison_table(compare_runs(folders)));
    }
    if (const std::size_t unfinished = trials_.size() - findings_->is_done.count();
        unfinished > 0 && !options_.dry_run) {
      print(fmt::format("\nto finish {}, run the same command again\n",
                        counted(static_cast<std::int64_t>(unfinished), "trial")));
    }
  }

  Options options_;
  std::vector<Trial> trials_;
  Findings* findings_ = nullptr;
  std::vector<int> gpus_;
  std::vector<std::string> failed_;
  bool has_all_succeeded_ = true;
  bool is_out_of_time_ = false;
};

}  // namespace

int run_sweep(Options options) { return Sweep(std::move(options)).run(); }

}  // namespace trainer::cli
