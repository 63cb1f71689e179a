#include "scoreboard.h"

#include <torch/torch.h>

#include "signal_scores.h"

namespace speech {
namespace {

/// Computes now, and keeps the value or the exception for later.
template <class Compute>
std::shared_future<double> settled(Compute compute) {
  std::packaged_task<double()> task(std::move(compute));
  task();
  return task.get_future();
}

std::string identity(const std::string& metric, const ScoredClip& clip) {
  return c10::str(metric, " ", clip.position.value_or(-1), " ", clip.name);
}

}  // namespace

void Scoreboard::add_pesq(const std::vector<std::string>& metrics, const std::string& python,
                          int64_t processes) {
  std::vector<std::string> wanted = metrics;
  std::erase_if(wanted, [](const std::string& metric) { return !metric.ends_with("PESQ"); });
  if (wanted.empty()) {
    return;
  }
  try {
    pesq_.emplace(python, processes);
    metrics_.insert(wanted.begin(), wanted.end());
  } catch (const NoScore& problem) {
    if (context_.rank() == 0) {
      context_.warn(
          c10::str("there will be no PESQ, since ", python, " cannot score it (", problem.what(),
                   "); the best checkpoint is chosen by STOI\nfor PESQ, pip install pesq, "
                   "or name a Python that has it in trainer.args.pesq_python"));
    }
  }
}

std::string Scoreboard::key(const std::string& metric, const std::string& folder, bool noisy) {
  if (folder.empty()) {
    return noisy ? metric + "/noisy" : metric;
  }
  return c10::str(metric, "/", folder, noisy ? "/noisy" : "/enhanced");
}

Scoreboard::Result Scoreboard::measure(const std::string& metric, const at::Tensor& clean,
                                       const at::Tensor& scored) {
  // Leaving out the clips that a model fails on would reward it. A NaN is never the best score.
  if (!scored.isfinite().all().item<bool>()) {
    return settled([] { return std::nan(""); });
  }
  if (metric.ends_with("PESQ")) {
    return pesq_.value().score(clean, scored, rate_, /*wide_band=*/metric == "WB_PESQ");
  }
  return settled(
      [&] { return metric == "STOI" ? stoi(clean, scored, rate_) : si_sdr(clean, scored); });
}

Scoreboard::Result Scoreboard::measure_noisy(const std::string& metric, const ScoredClip& clip) {
  const auto known = noisy_scores_.find(identity(metric, clip));
  return clip.position && known != noisy_scores_.end() ? settled([&] { return known->second; })
                                                       : measure(metric, clip.clean, clip.noisy);
}

void Scoreboard::score(const std::vector<ScoredClip>& clips, trainer::EvalStep& step) {
  // All are started before any is read, which keeps the PESQ processes busy.
  std::vector<std::pair<Result, Result>> results;
  for (const ScoredClip& clip : clips) {
    for (const std::string& metric : metrics_) {
      results.emplace_back(measure_noisy(metric, clip), measure(metric, clip.clean, clip.enhanced));
    }
  }
  trainer::Sums sums = step.sums();
  for (auto result = results.begin(); const ScoredClip& clip : clips) {
    trainer::Scores own;
    for (const std::string& metric : metrics_) {
      const auto& [pending_noisy, pending_enhanced] = *result++;
      try {
        const double noisy = noisy_scores_[identity(metric, clip)] = pending_noisy.get();
        const double enhanced = pending_enhanced.get();
        own[key(metric, "")] = enhanced;
        own[key(metric, "", /*noisy=*/true)] = noisy;
        for (const std::string& folder : std::set<std::string>{"", clip.folder}) {
          sums.add(key(metric, folder), enhanced, 1);
          sums.add(key(metric, folder, /*noisy=*/true), noisy, 1);
        }
      } catch (const NoScore& problem) {
        own[metric] = NAN;
        if (warnings_.insert(identity(metric, clip)).second) {
          context_.warn(c10::str(metric, " leaves out ", clip.name, ": ", problem.what()));
        }
      }
    }
    step.add_sample(clip.name, own);
  }
}

}  // namespace speech
