#pragma once

#include "core/base/json.h"
#include "core/checkpoint/tensor_copies.h"
#include "tests/support/process.h"
#include "tests/support/sandbox.h"

namespace trainer::test {

using core::Json;
using core::TensorMap;

/// --set before each KEY=VALUE.
Words set(const Words& assignments);

/// The flags for a probe.Fault, such as `fault("rank = 1, step = 3, action = 'kill'")`.
Words fault(const std::string& args, const std::string& name = "fault");

/// The flags that turn base.toml into a GAN, whose critic alone is clipped.
Words gan();

std::vector<Json> read_lines(const fs::path& file);
/// The lines of a run's metrics.jsonl for one phase.
std::vector<Json> metrics(const fs::path& run, const std::string& phase);
/// One key of each line.
std::vector<double> column(const std::vector<Json>& lines, const std::string& key);
Json summary(const fs::path& run);
TensorMap weights(const fs::path& path);
void write_weights(const fs::path& file, const TensorMap& tensors);
/// The largest difference, as a share of the largest value in `theirs`.
double relative_error(const at::Tensor& ours, const at::Tensor& theirs);
double largest_difference(const TensorMap& first, const TensorMap& second);
/// The flags that put a probe.Tap before a loss, and what it saw at a step, counted from 0.
Words tap(const std::string& loss_path);
TensorMap tapped(const fs::path& run, int step = 0);
/// A PNG file of what Context::log_image takes.
std::string png_of(const at::Tensor& image);
/// The path of a config in configs/train.
std::string recipe(const std::string& name);
/// The names in a run's checkpoints folder, sorted.
Words checkpoints(const fs::path& run);

/// Drives the real binary. The working directory has base.toml: a small classifier on 24 points,
/// with SGD and a global batch of 8.
class EndToEnd : public Sandbox {
 protected:
  EndToEnd();

  /// What every command starts with.
  static Words surroundings();
  /// The command for `trainer ARGUMENTS`, with the probe plugin on its path.
  static Words command(const Words& arguments, const Words& environment = {});
  /// A bash script that stops at its first failure, with `trainer` on PATH.
  static Outcome script(const std::string& text, const Words& environment = {});
  static Outcome trainer(const Words& arguments, const Words& environment = {});
  /// `trainer -C base.toml -o FOLDER ARGUMENTS`, whatever comes of it.
  static Outcome attempt(const std::string& folder, const Words& arguments = {});
  /// The same, expected to succeed.
  static Outcome train(const std::string& folder, const Words& arguments = {});
  /// The same, expected to end with `status`. Returns its standard error.
  static std::string failure(int status, const std::string& folder, const Words& arguments);
  /// The peak resident memory of `trainer ARGUMENTS`, which is expected to end with `status`.
  static double peak_mb_of(const Words& arguments, int status = 0);
  /// The same for `train`.
  static double training_peak_mb(const std::string& folder, const Words& arguments, int status = 0);
};

/// Also runs the scripts of tests/oracle, and skips if there is no Python for them.
class WithPython : public EndToEnd {
 protected:
  void SetUp() override;
  static std::string interpreter();
  /// The variables that put that Python and `trainer` on PATH, and let it import trainer_cpp.
  static Words with_python();
  /// What the script prints, as JSON.
  static Json python(const std::string& script, const Words& arguments);
};

}  // namespace trainer::test
