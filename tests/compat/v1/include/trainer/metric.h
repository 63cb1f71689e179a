#pragma once

#include <trainer/batch.h>
#include <trainer/component.h>

#include <map>
#include <string>
#include <string_view>

namespace trainer {

namespace detail {
class SumsHost;
}

using Scores = std::map<std::string, double>;

/// Named running sums. The host merges them across batches and ranks, and reports total / count.
class TRAINER_API Sums {
 public:
  explicit Sums(detail::SumsHost& host) : host_(&host) {}

  /// `total` holds one number. It stays on its device until the sums are reported.
  void add(std::string_view name, const at::Tensor& total, const at::Tensor& count);
  void add(std::string_view name, const at::Tensor& total, double count);
  void add(std::string_view name, double total, double count);

 private:
  detail::SumsHost* host_;
};

/// Scores validation batches. Under `[metrics.NAME]`, the sum called "" is reported as NAME, and
/// any other as NAME/other.
class TRAINER_API Metric : public Component {
 public:
  static constexpr Kind kKind = Kind::kMetric;
  ~Metric() override;

  virtual void update(const Batch& output, const Batch& batch, Sums& sums) = 0;
  /// Turns this metric's merged means into what is reported, for a score that is not itself a
  /// mean, such as a perplexity or an F1. By default they are reported as they are.
  virtual Scores summarize(Scores means) const;
};

}  // namespace trainer
