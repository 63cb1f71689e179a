#pragma once

// What stands behind the SDK's opaque objects. The core implements these; plugins never see them.

#include <trainer/callback.h>
#include <trainer/predict.h>
#include <trainer/trainer.h>

#include <functional>
#include <map>
#include <string>

namespace trainer::detail {

struct StateData {
  std::map<std::string, at::Tensor> tensors;
};

class SumsHost {
 public:
  virtual ~SumsHost() = default;
  virtual void add(std::string_view name, const at::Tensor& total, const at::Tensor& count) = 0;
  /// With `gathers`, the rows are kept, and not added up.
  virtual void add_tensor(std::string_view /*name*/, const at::Tensor& /*tensor*/,
                          bool /*gathers*/) {
    throw std::logic_error("only a metric can sum or gather tensors");
  }
};

class EventsHost {
 public:
  virtual ~EventsHost() = default;
  virtual void on(Event event, std::function<void()> handler) = 0;
};

class ModelHost {
 public:
  virtual ~ModelHost() = default;
  virtual Batch forward(const Batch& batch) = 0;
  virtual Model& model() = 0;
};

class LossHost {
 public:
  virtual ~LossHost() = default;
  virtual LossValue compute(const Batch& output, const Batch& batch) = 0;
  virtual Loss& loss_component() = 0;
};

class OptimizerHost {
 public:
  virtual ~OptimizerHost() = default;
};

class TrainStepHost {
 public:
  virtual ~TrainStepHost() = default;
  virtual void optimize(OptimizerHost& optimizer,
                        const std::function<LossValue(const Batch&)>& closure) = 0;
};

class EvalStepHost {
 public:
  virtual ~EvalStepHost() = default;
  virtual const Batch& batch() const = 0;
  virtual void add_loss(const LossValue& loss) = 0;
  virtual void score(const Batch& output) = 0;
  virtual SumsHost& sums() = 0;
  virtual void add_sample(std::string_view name, const Scores& scores) = 0;
};

class PredictionHost {
 public:
  virtual ~PredictionHost() = default;
  virtual const std::filesystem::path& input() const = 0;
  virtual std::filesystem::path output(std::string_view extension) = 0;
  virtual bool for_each_batch(const std::function<void(const Batch&)>& use) = 0;
  virtual void add_row(const Prediction::Row& row) = 0;
};

/// What does not change during a run.
struct RunFacts {
  std::int64_t rank = 0;
  std::int64_t world_size = 1;
  std::uint64_t seed = 0;
  at::Device device = at::kCPU;
  std::string table;
};

class ContextHost {
 public:
  virtual ~ContextHost() = default;
  virtual const RunFacts& facts() const = 0;
  virtual std::filesystem::path run_folder() const = 0;
  virtual void info(std::string_view message) = 0;
  virtual void warn(std::string_view message) = 0;
  virtual ModelHost& model(std::string_view name) = 0;
  virtual LossHost& loss() = 0;
  virtual OptimizerHost& optimizer(std::string_view name) = 0;
  virtual const Dataset* train_dataset() const = 0;
  virtual const Dataset* validation_dataset() const = 0;
  virtual const std::vector<std::string>& class_names() const = 0;
  virtual std::optional<std::int64_t> data_size(
      std::string_view name, const std::function<std::int64_t(const Dataset&)>& measure) = 0;
  virtual NamedTensors parameters() = 0;
  virtual NamedTensors weights() = 0;
  virtual NamedTensors read_weights(const std::filesystem::path& source) = 0;
  virtual Component& create(const Value& config) = 0;
  virtual std::shared_ptr<Dataset> open(const Value& config, const std::filesystem::path& file) = 0;
  virtual Progress progress() const = 0;
  virtual bool has_validation() const = 0;
  virtual const Scores& scores() const = 0;
  virtual std::optional<double> monitored_score() const = 0;
  virtual bool higher_is_better() const = 0;
  virtual bool validation_was_scheduled() const = 0;
  virtual bool monitor_changed() const = 0;
  virtual void request_stop(std::string_view reason) = 0;
  virtual void log_scalar(std::string_view name, double value) = 0;
  virtual void log_image(std::string_view name, const at::Tensor& image) = 0;
  virtual void log_audio(std::string_view name, const at::Tensor& samples, std::int64_t rate) = 0;
};

}  // namespace trainer::detail
