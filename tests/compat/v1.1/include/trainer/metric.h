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

  /// For a metric that SummarizesTensors: adds to a total of any shape, such as a confusion matrix.
  /// Integers are summed as int64, and reals as doubles.
  void add_tensor(std::string_view name, const at::Tensor& total);
  /// Likewise, but it keeps the rows, such as each sample's score. Every rank ends up with those of
  /// all batches and ranks, joined along the first dimension, in an order that is the same for each
  /// name and depends on the world size.
  void gather(std::string_view name, const at::Tensor& rows);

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

/// Opt-in for metrics that use Sums::add_tensor or Sums::gather.
class TRAINER_API SummarizesTensors {
 public:
  virtual ~SummarizesTensors();
  /// `merged` has the tensors of all ranks, on the CPU. It is not called if there are none. The
  /// scores are reported beside those of `summarize`, and are named in the same way.
  virtual Scores summarize_tensors(const Batch& merged) const = 0;
};

}  // namespace trainer
