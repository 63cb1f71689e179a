#pragma once

#include <memory>

#include "core/base/file.h"
#include "core/base/json.h"

namespace trainer::core {

/// The files of a run's folder.
class RunFolder {
 public:
  /// Nothing is kept.
  RunFolder() = default;
  explicit RunFolder(fs::path name) : name_(name), root_(std::move(name)) {}

  /// The run folder that `config` is the resolved config of, if it is one.
  static RunFolder around(const fs::path& config);

  bool exists() const { return !root_.empty(); }

  /// From now on, all paths lead through an open descriptor of the folder, in this process and in
  /// those that it forks. They then stay right if the folder is moved, and can never reach another
  /// folder that takes its name.
  void hold();
  /// Where the folder is now, for users and plugins.
  fs::path location() const;
  bool has_moved() const { return location() != name_; }
  bool was_deleted() const;
  /// A message or a path, with the folder's location in place of the way through its descriptor.
  std::string shown(std::string text) const;

  const fs::path& root() const { return root_; }
  fs::path config() const { return root_ / "config.toml"; }
  fs::path metrics() const { return root_ / "metrics.jsonl"; }
  fs::path summary() const { return root_ / "summary.json"; }
  fs::path scores() const { return root_ / "scores"; }
  fs::path checkpoints() const { return root_ / "checkpoints"; }
  /// Exists once a checkpoint has, which tells checkpoints that were moved from ones never made.
  fs::path saved_marker() const { return root_ / ".saved"; }
  fs::path lock() const { return root_ / ".lock"; }
  fs::path log(int rank) const;

  /// Whether a training run has started here.
  bool holds_run() const;
  /// The `status` of summary.json, or nothing.
  std::string status() const;
  /// Adds `fields` to summary.json, over those of the same names. With `if_status`, it does so only
  /// if that is the present status.
  void update_summary(const Json& fields, std::string_view if_status = {}) const;

 private:
  Json read_summary() const;

  fs::path name_;
  fs::path root_;
  std::shared_ptr<const File> held_;
};

/// Whether `path` is a file or a folder that is not empty.
bool has_content(const fs::path& path);

}  // namespace trainer::core
