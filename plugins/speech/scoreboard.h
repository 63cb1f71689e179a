#pragma once

#include <trainer/trainer.h>

#include <map>
#include <optional>
#include <set>

#include "pesq.h"

namespace speech {

/// One validation clip's signals, each [T] on the CPU.
struct ScoredClip {
  std::string name;
  std::string folder;
  /// In its folder. A clip that has one is the same in every validation.
  std::optional<int64_t> position;
  at::Tensor noisy;
  at::Tensor clean;
  at::Tensor enhanced;
};

/// Scores clips, noisy beside enhanced: overall, by folder, and one by one.
class Scoreboard {
 public:
  Scoreboard(int64_t rate, const trainer::Context& context) : rate_(rate), context_(context) {}

  /// Adds the PESQ scores among `metrics`, or warns that it cannot.
  void add_pesq(const std::vector<std::string>& metrics, const std::string& python,
                int64_t processes);
  bool has(const std::string& metric) const { return metrics_.contains(metric); }

  /// A clip that lacks a score is named once, and left out of that score's means.
  void score(const std::vector<ScoredClip>& clips, trainer::EvalStep& step);

  /// The name of a metric's mean over a folder, or with no folder over all clips.
  static std::string key(const std::string& metric, const std::string& folder, bool noisy = false);

 private:
  using Result = std::shared_future<double>;

  Result measure(const std::string& metric, const at::Tensor& clean, const at::Tensor& scored);
  Result measure_noisy(const std::string& metric, const ScoredClip& clip);

  int64_t rate_;
  trainer::Context context_;
  std::set<std::string> metrics_ = {"SI_SDR", "STOI"};
  std::optional<Pesq> pesq_;
  std::map<std::string, double> noisy_scores_;
  std::set<std::string> warnings_;
};

}  // namespace speech
