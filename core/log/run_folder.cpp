#include "core/log/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "core/base/error.h"

namespace trainer::core {
namespace {

constexpr const char* kLockName = ".lock";
constexpr std::size_t kMaxSummaryBytes = std::size_t{16} << 20U;

bool has_content(const fs::path& path) {
  std::error_code problem;
  const bool empty = fs::is_empty(path, problem);
  return !problem && !empty;
}

File take_lock(const fs::path& root) {
  File lock(root / kLockName, O_RDWR | O_CREAT);
  // The ranks of a run that was just killed need a moment to die.
  constexpr int kTries = 40;
  for (int tries = 1; ::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) {
      break;  // Some cluster file systems have no locks, and runs must still work there.
    }
    if (tries == kTries) {
      fail(
          "{} is in use by a run that is still going\nstop that run, or choose another folder "
          "with -o",
          root.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return lock;
}

}  // namespace

fs::path RunFolder::log(int rank) const {
  return exists() ? root / "logs" / fmt::format("rank{}.log", rank) : fs::path();
}

RunFolder RunFolder::around(const fs::path& config) {
  const RunFolder folder{config.has_parent_path() ? config.parent_path() : "."};
  const bool is_run = fs::exists(folder.root / kLockName) || has_content(folder.checkpoints());
  return is_run && config.filename() == folder.config().filename() ? folder : RunFolder{};
}

void RunFolder::update_summary(const Json& fields) const {
  Json all = fs::exists(summary())
                 ? Json::parse(read_file(summary(), kMaxSummaryBytes), nullptr, false)
                 : Json();
  if (!all.is_object()) {
    all = Json::object();
  }
  all.update(fields);
  replace_file(summary(), dump(all, 2) + "\n");
}

bool RunFolder::is_claimed_by(const std::string& job) const {
  return exists() && has_content(root / kLockName) &&
         read_file(root / kLockName, kMaxSummaryBytes) == job;
}

File claim_run_folder(const RunFolder& folder, bool resume, const std::string& job) {
  std::error_code ignored;
  const std::string root = folder.root.string();
  const bool ours = fs::exists(folder.root / kLockName, ignored);
  if (resume && !has_content(folder.checkpoints()) && !(ours && has_content(folder.config()))) {
    fail("{} holds no run to resume\nname the run's folder with -o, or leave out -R to start one",
         root);
  }
  if (!ours && !resume) {
    for (const fs::path& path : {folder.config(), folder.metrics(), folder.summary(),
                                 folder.scores(), folder.checkpoints()}) {
      if (has_content(path)) {
        fail(
            "{} would be overwritten\nchoose another folder with -o, or resume a run with -R and "
            "without -P",
            path.string());
      }
    }
  }
  create_folder(folder.root);
  File lock = take_lock(folder.root);
  if (!resume && (has_content(folder.metrics()) || has_content(folder.checkpoints()))) {
    fail(
        "{} already holds a run\nresume it with -R and without -P, or choose another folder with "
        "-o",
        root);
  }
  fs::resize_file(folder.root / kLockName, 0);
  lock.write(job);
  create_folder(folder.log(0).parent_path());
  return lock;
}

}  // namespace trainer::core
