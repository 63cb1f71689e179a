#include "tools/common/run_claim.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "core/base/error.h"

namespace trainer::cli {
namespace {

using Intent = RunClaim::Intent;

bool goes_on_in(const RunFolder& folder, Intent intent) {
  return intent != Intent::kStart && folder.holds_run();
}

void check_intent(const RunFolder& folder, Intent intent) {
  if (goes_on_in(folder, intent)) {
    return;
  }
  if (intent == Intent::kResume) {
    fail("{} holds no run to resume\nname the run's folder with -o, or leave out -R to start one",
         folder.location().string());
  }
  if (std::error_code ignored; fs::exists(folder.lock(), ignored)) {
    return;
  }
  for (const fs::path& path : {folder.config(), folder.metrics(), folder.summary(), folder.scores(),
                               folder.checkpoints()}) {
    if (has_content(path)) {
      fail(
          "{} would be overwritten\nchoose another folder with -o, or resume a run with -R and "
          "without -P",
          path.string());
    }
  }
}

File wait_for_lock(File lock, const RunFolder& folder, const RunClaim::Options& options) {
  // The ranks of a run that was just killed need a moment to die.
  constexpr double kMoment = 2;
  constexpr std::chrono::duration<double> kPause(0.05);
  bool has_told = false;
  for (int tries = 1; ::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) {
      break;  // Some cluster file systems have no locks, and runs must still work there.
    }
    if (const double waited = tries * kPause.count(); waited > kMoment) {
      const std::string status = folder.status();
      if (options.intent == Intent::kStart || status.empty() || status == "running" ||
          waited > options.patience) {
        fail(
            "{} is in use by a run that is still going\nstop that run, or choose another folder "
            "with -o",
            folder.location().string());
      }
      if (!std::exchange(has_told, true) && options.on_wait) {
        options.on_wait(
            fmt::format("waiting for the run in {} to save and end", folder.location().string()));
      }
    }
    std::this_thread::sleep_for(kPause);
  }
  return lock;
}

/// After `cp -al`, two runs share the files that a run changes in place. This one gets its own.
void unshare(const fs::path& file) {
  std::error_code ignored;
  if (fs::is_regular_file(fs::symlink_status(file, ignored)) && fs::hard_link_count(file) > 1) {
    const MappedFile content(file);
    replace_file(file, content.bytes());
  }
}

/// The folder's own lock outlasts the deletion of any file in it.
File lock_folder(RunFolder& folder, const RunClaim::Options& options) {
  check_intent(folder, options.intent);
  create_folder(folder.root());
  folder.hold();
  return wait_for_lock({folder.root(), O_RDONLY | O_DIRECTORY}, folder, options);
}

/// NFS can lock only a file.
File lock_file(const RunFolder& folder, const RunClaim::Options& options) {
  try {
    unshare(folder.lock());
    return wait_for_lock({folder.lock(), O_RDWR | O_CREAT}, folder, options);
  } catch (const std::exception& error) {
    throw Error(folder.shown(error.what()));
  }
}

}  // namespace

RunClaim::RunClaim(RunFolder& folder, const Options& options)
    : folder_lock_(lock_folder(folder, options)), file_lock_(lock_file(folder, options)) {
  if (!goes_on_in(folder, options.intent) &&
      (has_content(folder.metrics()) || has_content(folder.checkpoints()))) {
    fail(
        "{} already holds a run\nresume it with -R and without -P, or choose another folder with "
        "-o",
        folder.location().string());
  }
  fs::resize_file(folder.lock(), 0);
  file_lock_.write(options.job);
  create_folder(folder.log(0).parent_path());
  unshare(folder.metrics());
  for (const char* part : {"logs", "tensorboard"}) {
    std::error_code ignored;
    const fs::directory_iterator entries(folder.root() / part, ignored);
    std::ranges::for_each(std::vector<fs::path>(begin(entries), end(entries)), unshare);
  }
}

bool RunClaim::was_made_for(const RunFolder& folder, const std::string& job) {
  constexpr std::size_t kMaxNameBytes = 1 << 16;
  return !job.empty() && folder.exists() && has_content(folder.lock()) &&
         read_file(folder.lock(), kMaxNameBytes) == job;
}

}  // namespace trainer::cli
