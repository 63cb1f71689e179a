#include "core/log/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include "core/base/error.h"

namespace trainer::core {

bool has_content(const fs::path& path) {
  std::error_code problem;
  const bool empty = fs::is_empty(path, problem);
  return !problem && !empty;
}

RunFolder RunFolder::around(const fs::path& config) {
  const RunFolder folder{config.has_parent_path() ? config.parent_path() : "."};
  const bool is_run =
      fs::exists(folder.lock()) || fs::exists(folder.log(0)) || has_content(folder.checkpoints());
  return is_run && config.filename() == folder.config().filename() ? folder : RunFolder{};
}

void RunFolder::hold() {
  held_ = std::make_shared<const File>(name_, O_RDONLY | O_DIRECTORY);
  root_ = fmt::format("/proc/self/fd/{}", held_->descriptor());
}

fs::path RunFolder::location() const {
  std::error_code ignored;
  return !held_ || fs::equivalent(name_, root_, ignored) ? name_ : fs::read_symlink(root_, ignored);
}

bool RunFolder::was_deleted() const {
  std::error_code ignored;
  return held_ && !fs::equivalent(location(), root_, ignored);
}

std::string RunFolder::shown(std::string text) const {
  const std::string way = root_ / "";
  const std::string place = (was_deleted() ? name_ : location()) / "";
  for (std::size_t at = 0; held_ && (at = text.find(way, at)) != std::string::npos;
       at += place.size()) {
    text.replace(at, way.size(), place);
  }
  return text;
}

fs::path RunFolder::log(int rank) const {
  return exists() ? root_ / "logs" / fmt::format("rank{}.log", rank) : fs::path();
}

bool RunFolder::holds_run() const {
  // A copy may lack the hidden files.
  return has_content(checkpoints()) ||
         (has_content(config()) && (fs::exists(lock()) || fs::exists(log(0))));
}

Json RunFolder::read_summary() const {
  constexpr std::size_t kMaxSummaryBytes = std::size_t{16} << 20U;
  const Json all = fs::exists(summary())
                       ? Json::parse(read_file(summary(), kMaxSummaryBytes), nullptr, false)
                       : Json();
  return all.is_object() ? all : Json::object();
}

std::string RunFolder::status() const {
  const Json value = read_summary().value("status", Json());
  return value.is_string() ? value.get<std::string>() : "";
}

void RunFolder::update_summary(const Json& fields, std::string_view if_status) const {
  // Rank 0 and the process that started it both write the file.
  const File turn(root_ / ".summary.lock", O_RDWR | O_CREAT);
  ::flock(turn.descriptor(), LOCK_EX);
  if (if_status.empty() || status() == if_status) {
    Json all = read_summary();
    all.update(fields);
    replace_file(summary(), dump(all, 2) + "\n");
  }
}

}  // namespace trainer::core
