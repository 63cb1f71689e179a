#pragma once

#include "core/base/file.h"
#include "core/base/json.h"

namespace trainer::core {

/// The names inside a run's folder.
struct RunFolder {
  /// Empty when nothing is kept.
  fs::path root;

  bool exists() const { return !root.empty(); }
  fs::path config() const { return root / "config.toml"; }
  fs::path metrics() const { return root / "metrics.jsonl"; }
  fs::path summary() const { return root / "summary.json"; }
  fs::path scores() const { return root / "scores"; }
  fs::path checkpoints() const { return root / "checkpoints"; }
  /// Exists once a checkpoint has, which tells checkpoints that were moved from ones never made.
  fs::path saved_marker() const { return root / ".saved"; }
  fs::path log(int rank) const;

  /// The run folder that `config` is the resolved config of, if it is one.
  static RunFolder around(const fs::path& config);

  /// Whether the latest claim was for the job of this name.
  bool is_claimed_by(const std::string& job) const;

  /// Adds `fields` to summary.json, over those of the same names.
  void update_summary(const Json& fields) const;
};

/// Makes the folder this run's own, for as long as any process holds the returned lock. Throws if
/// another run is using it, or if starting there would overwrite anything.
File claim_run_folder(const RunFolder& folder, bool resume, const std::string& job);

}  // namespace trainer::core
