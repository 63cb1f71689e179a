#include "tests/train/tiny_run.h"

#include <torch/nn/modules/conv.h>
#include <trainer/plugin.h>

#include "core/config/load.h"
#include "core/config/parse.h"
#include "tools/common/weights/preload.h"

namespace trainer::test {
namespace {

constexpr const char* kTinyConfig = R"(
train_dataset = { path = "tiny.Line", dataloader = { global_batch_size = 2, shuffle = false } }
validation_dataset.path = "tiny.Line"
model.path = "tiny.Slope"
optimizer.path = "tiny.Sgd"
trainer.path = "tiny.Regression"
)";

struct LineOptions {
  std::int64_t size = 6;
  std::int64_t nan_at = -1;
  static void describe(Args<LineOptions>& args) {
    args.field("size", &LineOptions::size, "The number of points.");
    args.field("nan_at", &LineOptions::nan_at, "The index of a point that is a NaN.");
  }
};

class Line : public Dataset {
 public:
  explicit Line(const LineOptions& options) : options_(options) {}
  std::int64_t size() const override { return options_.size; }
  Batch get(std::int64_t index, Random& /*random*/) const override {
    const double x = index == options_.nan_at ? NAN : static_cast<double>(index + 1);
    return {{"x", at::scalar_tensor(x, at::kFloat)}};
  }

 private:
  LineOptions options_;
};

class Slope : public Model {
 public:
  Batch forward(const Batch& batch) override { return {{"y", w_ * batch["x"]}}; }

 private:
  at::Tensor w_ = register_parameter("w", at::zeros({}));
};

/// A Slope that also writes through a view of its convolution's weight, in training mode only.
class Viewer : public Slope {
 public:
  Batch forward(const Batch& batch) override {
    if (is_training() && batch["x"].max().item<float>() == 4) {
      convolution_->weight.detach().view(-1).zero_();
    }
    return Slope::forward(batch);
  }

 private:
  torch::nn::Conv2d convolution_ = register_module("convolution", torch::nn::Conv2d(2, 2, 2));
};

struct SgdOptions {
  double momentum = 0;
  static void describe(Args<SgdOptions>& args) {
    args.field("momentum", &SgdOptions::momentum, "The share of the last update that is kept.");
  }
};

class TinySgd : public Optimizer {
 public:
  TinySgd(const SgdOptions& options, const Context& context)
      : momentum_(options.momentum), w_(context.parameters().front().second) {}
  double rate() const override { return 0.01; }
  void step(double rate_factor) override {
    velocity_ = velocity_ * momentum_ + w_.grad();
    w_.sub_(velocity_, rate() * rate_factor);
  }
  void save_state(State& state) const override { state.set_tensor("velocity", velocity_); }
  void load_state(const State& state) override { velocity_ = state.tensor("velocity"); }

 private:
  double momentum_;
  at::Tensor w_;
  at::Tensor velocity_ = at::zeros({});
};

class Regression : public Trainer, public Predicts {
 public:
  explicit Regression(const Context& context)
      : model_(context.model()), optimizer_(context.optimizer()) {}
  void train_step(TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) { return loss(batch); });
  }
  void eval_step(EvalStep& step) override { step.add_loss(loss(step.batch())); }
  void predict(Prediction& prediction) override {
    prediction.for_each_batch([&](const Batch& batch) {
      core::replace_file(prediction.output(".txt"), c10::str(model_(batch)["y"].item<float>()));
    });
  }

 private:
  LossValue loss(const Batch& batch) const {
    return {.mean = (model_(batch)["y"] - 2 * batch["x"]).square().mean()};
  }

  ModelRef model_;
  OptimizerRef optimizer_;
};

const detail::Definition& find_tiny(const std::string& path, std::optional<Kind> /*kind*/) {
  static const detail::Definitions definitions = [] {
    detail::Definitions made{.first_module = "tiny", .all = {}};
    Registry registry(made);
    registry.add<Line, LineOptions>("Line", "Points on a line.");
    registry.add<Slope>("Slope", "One weight.");
    registry.add<Viewer>("Viewer", "One weight, and a view.");
    registry.add<TinySgd, SgdOptions>("Sgd", "SGD for one weight.");
    registry.add<Regression>("Regression", "Least squares.");
    return made;
  }();
  return *std::ranges::find(definitions.all, path, &detail::Definition::path);
}

core::Config tiny_config(const std::vector<std::string>& overrides) {
  core::Value config = core::parse_toml(kTinyConfig, "tiny.toml");
  for (const std::string& assignment : overrides) {
    core::merge(config, core::parse_override(assignment));
  }
  return core::resolve_config(config, find_tiny);
}

}  // namespace

TinyRun::TinyRun(const std::vector<std::string>& overrides, const core::Group& group)
    : config(tiny_config(overrides)),
      log({},
          [this](core::Log::Level level, std::string_view message) {
            if (level == core::Log::Level::kSharedWarning) {
              warnings.emplace_back(message);
            }
          }),
      rank{.config = config,
           .find_component = find_tiny,
           .plugins = {},
           .group = group,
           .log = log,
           .monitor = core::RankMonitor::none(),
           .runtime = {},
           .weight_files = cli::weight_files()} {}

const core::Group& TinyRun::one_rank() {
  static const core::Group group;
  return group;
}

double weight_of(core::Session& session) {
  return session.components().models.weights().front().second.item<double>();
}

void record_events(core::Session& session, std::string& words) {
  constexpr std::array kWords = {"start ", "epoch( ", "step( ",  ") ",    ")epoch ",
                                 "val( ",  ")val ",   "scored ", "save ", "end"};
  for (std::uint8_t event = 0; const char* word : kWords) {
    session.components().subscribe(static_cast<Event>(event++), {},
                                   [&words, word] { words += word; });
  }
}

}  // namespace trainer::test
