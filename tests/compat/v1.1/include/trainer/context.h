#pragma once

#include <trainer/args.h>
#include <trainer/loss.h>
#include <trainer/metric.h>
#include <trainer/progress.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

class Dataset;
class Model;

namespace detail {
class ContextHost;
class ModelHost;
class LossHost;
class OptimizerHost;
}  // namespace detail

/// One of the run's models. Call it rather than its `forward`, so that errors name the model.
class TRAINER_API ModelRef {
 public:
  explicit ModelRef(detail::ModelHost& host) : host_(&host) {}
  Batch operator()(const Batch& batch) const;
  Model& operator*() const;
  Model* operator->() const { return &**this; }

 private:
  detail::ModelHost* host_;
};

/// The run's `[loss_function]`.
class TRAINER_API LossRef {
 public:
  explicit LossRef(detail::LossHost& host) : host_(&host) {}
  LossValue operator()(const Batch& output, const Batch& batch) const;
  /// The component itself, to look for an opt-in interface.
  Loss& operator*() const;

 private:
  detail::LossHost* host_;
};

/// One of the run's optimizers, to hand to TrainStep::optimize.
class OptimizerRef {
 public:
  explicit OptimizerRef(detail::OptimizerHost& host) : host_(&host) {}

 private:
  friend class TrainStep;
  detail::OptimizerHost* host_;
};

/// A component's view of its run. Take it as the constructor's last parameter, and keep it, or a
/// copy, if you need it later. Only the functions down to `warn` may be called from loader threads.
///
/// Components are made in this order, so a constructor can ask only for earlier ones: datasets,
/// the sampler, models, the loss, optimizers and schedulers, metrics, the trainer, callbacks.
/// Weights and state are loaded after that, and before Event::kStart.
class TRAINER_API Context {
 public:
  explicit Context(detail::ContextHost& host) : host_(&host) {}

  std::int64_t rank() const;
  std::int64_t world_size() const;
  std::uint64_t seed() const;
  at::Device device() const;
  /// This component's table in the config: "train_dataset", "callbacks.ema", "scheduler.args.then".
  std::string table() const;
  /// Empty when nothing is kept, as in a dry run. Ask each time that you need it, since someone may
  /// move the folder while the run goes on.
  std::filesystem::path run_folder() const;
  /// To this rank's log, and on rank 0 to the terminal.
  void info(std::string_view message) const;
  /// To this rank's log and the terminal.
  void warn(std::string_view message) const;

  /// `[models.NAME]`, or without a name the only model. Throws if there is none, so ask in your
  /// constructor: a mistake in the config then shows before training starts.
  ModelRef model(std::string_view name = {}) const;
  LossRef loss() const;
  OptimizerRef optimizer(std::string_view name = {}) const;
  /// Null if the config has none, or the command does not read it.
  const Dataset* train_dataset() const;
  const Dataset* validation_dataset() const;
  /// What the model's outputs stand for: the training set's classes, or with -V and --predict those
  /// that were saved with the weights. It is empty if they are not known.
  const std::vector<std::string>& class_names() const;
  /// A size that follows from the data, such as the number of a model's inputs. Call it from your
  /// constructor. It is `measure` of the training set, and is saved with the weights under `name`
  /// for -V and --predict. If it was not saved, it is that of the validation set, or else none.
  std::optional<std::int64_t> data_size(
      std::string_view name, const std::function<std::int64_t(const Dataset&)>& measure) const;
  /// The trainable parameters, a tied one once: for an optimizer its own, for others all.
  NamedTensors parameters() const;
  /// All models' parameters and buffers, named as in model.safetensors.
  NamedTensors weights() const;

  /// The tensors of any file or folder that -P takes, on the CPU and with the types of the file.
  NamedTensors read_weights(const std::filesystem::path& source) const;

  /// Makes a nested component; call it from your constructor. It outlives its owner, gets events,
  /// and has its Stateful saved. A nested model's weights are trained and saved only as part of a
  /// model: `register_module("backbone", context.create(options.backbone).shared_from_this())`.
  template <class Interface>
  Interface& create(const Nested<Interface>& nested) const {
    return dynamic_cast<Interface&>(create_component(nested.config_));
  }

  /// For the static `open` of a dataset that wraps another: what the nested one's `open` gives.
  std::shared_ptr<Dataset> open(const Nested<Dataset>& nested,
                                const std::filesystem::path& file) const;

  /// Throws before Event::kStart, when the position and the length of the run are not yet known.
  Progress progress() const;
  bool has_validation() const;
  /// The results of the latest validation, the same on all ranks.
  const Scores& scores() const;
  /// The latest value of `trainer.validation.monitor`, if there is one.
  std::optional<double> monitored_score() const;
  bool higher_is_better() const;
  /// False if the latest validation took place only because the run was ending. Ignoring such a
  /// score keeps a run that is extended later equal to an unbroken one.
  bool validation_was_scheduled() const;
  /// True if a resume has changed what the monitored score measures: its name or direction, the
  /// validation set, or the loss or metric behind it. Earlier scores then compare with nothing.
  bool monitor_changed() const;
  /// Ends the run on all ranks, validated and saved, at the latest two steps from now. One rank
  /// is enough to ask.
  void request_stop(std::string_view reason) const;

  /// Adds a number to metrics.jsonl, averaged over calls and ranks: to the validation's line while
  /// batches are being scored, and otherwise to the next training line. It throws for the names
  /// that the host writes itself, such as "loss", "lr" and "step", and for any under "host/".
  void log_scalar(std::string_view name, double value) const;
  /// To TensorBoard. While batches are being scored any rank can log, and the first to use a name
  /// wins; at other times, only rank 0's calls count. `image` is [H, W] or [C, H, W] with 1, 3 or 4
  /// channels, of bytes or of reals from 0 to 1.
  void log_image(std::string_view name, const at::Tensor& image) const;
  /// Likewise. `samples` is [T] or [C, T], of reals from -1 to 1.
  void log_audio(std::string_view name, const at::Tensor& samples, std::int64_t sample_rate) const;

 private:
  Component& create_component(const detail::Value* config) const;

  detail::ContextHost* host_;
};

}  // namespace trainer
