#include <fstream>
#include <iomanip>

#include "probe.h"

namespace probe {
namespace {

namespace nn = torch::nn;

struct NetOptions {
  int64_t inputs = 4;
  int64_t hidden_size = 8;
  std::vector<int64_t> outputs = {3};
  bool batch_norm = false;
  bool instance_norm = false;
  double dropout = 0;
  bool tied = false;
  bool branches = false;
  bool drift = false;
  std::string init = "formula";
  bool record = false;

  static void describe(Args<NetOptions>& args) {
    using O = NetOptions;
    args.field("inputs", &O::inputs, "Input width.");
    args.field("hidden_size", &O::hidden_size, "Hidden width.").min(1);
    args.field("outputs", &O::outputs, "One output's shape.");
    args.field("batch_norm", &O::batch_norm, "Normalise the hidden layer.");
    args.field("instance_norm", &O::instance_norm, "Normalise each sample by itself.");
    args.field("dropout", &O::dropout, "On the hidden layer.");
    args.field("tied", &O::tied, "Register one layer twice, and use it twice.");
    args.field("branches", &O::branches, "Add a layer for sample 0 only, and one never used.");
    args.field("drift", &O::drift, "Add a buffer that follows the data and feeds the output.");
    args.field("init", &O::init, "The first weights.").choices({"formula", "random", "by_rank"});
    args.field("record", &O::record, "Write each training sample to seen-<rank>.jsonl.");
  }
};

class Net : public trainer::Model {
 public:
  Net(NetOptions options, const Context& context)
      : options_(std::move(options)), context_(context) {
    const int64_t width = options_.hidden_size;
    first_ = register_module("first", nn::Linear(options_.inputs, width));
    last_ = register_module("last", nn::Linear(width, c10::multiply_integers(options_.outputs)));
    if (options_.batch_norm) {
      norm_ = register_module("norm", nn::BatchNorm1d(width));
    }
    if (options_.tied) {
      shared_ = register_module("shared", nn::Linear(width, width));
      register_module("shared_again", shared_);
    }
    if (options_.branches) {
      rare_ = register_module("rare", nn::Linear(width, width));
      register_module("never", nn::Linear(width, width));
    }
    if (options_.drift) {
      drift_ = register_buffer("drift", torch::zeros({width}));
    }
    initialise();
  }

  Batch forward(const Batch& batch) override {
    record(batch);
    torch::Tensor hidden = torch::tanh(first_(batch["input"]));
    if (options_.instance_norm) {
      hidden = nn::functional::instance_norm(hidden.unsqueeze(1)).squeeze(1);
    }
    if (shared_) {
      hidden = shared_(torch::tanh(shared_(hidden)));
    }
    if (rare_ && (batch["index"] == 0).any().item<bool>()) {
      hidden = hidden + (rare_(hidden) * (batch["index"] == 0).unsqueeze(1));
    }
    if (norm_) {
      hidden = norm_(hidden);
    }
    if (drift_.defined()) {
      hidden = hidden - (is_training() ? drift_.lerp_(hidden.detach().mean(0), 0.1) : drift_);
    }
    std::vector<int64_t> shape = options_.outputs;
    shape.insert(shape.begin(), -1);
    const torch::Tensor output = last_(torch::dropout(hidden, options_.dropout, is_training()));
    context_.log_scalar("output_bytes", static_cast<double>(output.element_size()));
    return {{"output", output.reshape(shape)}};
  }

 private:
  void initialise() {
    const torch::NoGradGuard no_grad;
    for (torch::Tensor& parameter : parameters()) {
      if (options_.init == "formula") {
        parameter.copy_(torch::sin(torch::arange(parameter.numel()) + 1).reshape_as(parameter) / 2);
      }
    }
    if (options_.init == "by_rank") {
      for (const auto& tensors : {parameters(), buffers()}) {
        for (const torch::Tensor& tensor : tensors) {
          tensor.add_(context_.rank());
        }
      }
    }
  }

  void record(const Batch& batch) const {
    if (!options_.record || !is_training()) {
      return;
    }
    std::ofstream out(context_.run_folder() / c10::str("seen-", context_.rank(), ".jsonl"),
                      std::ios::app);
    for (int64_t row = 0; row < batch["index"].size(0); ++row) {
      out << std::setprecision(17) << R"({"step":)" << context_.progress().step() << R"(,"epoch":)"
          << context_.progress().epoch() << R"(,"index":)" << batch["index"][row].item<int64_t>()
          << R"(,"random":)" << batch["random"][row].item<double>() << "}\n";
    }
  }

  NetOptions options_;
  Context context_;
  nn::Linear first_{nullptr};
  nn::Linear last_{nullptr};
  nn::Linear shared_{nullptr};
  nn::Linear rare_{nullptr};
  nn::BatchNorm1d norm_{nullptr};
  torch::Tensor drift_;
};

struct ConvOptions {
  bool view = false;
  static void describe(Args<ConvOptions>& args) {
    args.field("view", &ConvOptions::view, "Flatten with view(), as much PyTorch code does.");
  }
};

/// It is Stateful too, whose functions must not clash with those of torch::nn::Module.
class Conv : public trainer::Model, public trainer::Stateful {
 public:
  void save_state(trainer::State& /*state*/) const override {}
  void load_state(const trainer::State& /*state*/) override {}

  Conv(const ConvOptions& options, const Context& context)
      : view_(options.view),
        context_(context),
        first_(register_module("first", nn::Conv2d(nn::Conv2dOptions(1, 3, 3).padding(1)))),
        second_(register_module("second", nn::Conv2d(nn::Conv2dOptions(3, 2, 3).padding(1)))),
        last_(register_module("last", nn::Linear(8, 3))) {}

  Batch forward(const Batch& batch) override {
    const torch::Tensor early = first_(batch["input"].view({-1, 1, 2, 2}));
    context_.log_scalar("channels_last", early.is_contiguous() ? 0 : 1);
    const torch::Tensor maps = second_(early.tanh());
    return {{"output", last_(view_ ? maps.view({-1, 8}) : maps.flatten(1))}};
  }

 private:
  bool view_;
  Context context_;
  nn::Conv2d first_;
  nn::Conv2d second_;
  nn::Linear last_;
};

/// The twin of the model in tests/oracle/weights.py: an LSTM, BatchNorm and tied weights.
class Recurrent : public trainer::Model {
 public:
  Recurrent()
      : embed_(register_module("embed", nn::Embedding(7, 6))),
        lstm_(register_module("lstm",
                              nn::LSTM(nn::LSTMOptions(6, 6).num_layers(2).batch_first(true)))),
        norm_(register_module("norm", nn::BatchNorm1d(6))) {
    register_module("head", std::make_shared<nn::Module>())
        ->register_parameter("weight", embed_->weight);
  }

  Batch forward(const Batch& batch) override {
    const torch::Tensor tokens = (batch["input"].abs() * 6).to(torch::kLong);
    const torch::Tensor hidden = std::get<0>(lstm_(embed_(tokens))).select(1, -1);
    return {{"output", torch::linear(norm_(hidden), embed_->weight)}};
  }

 private:
  nn::Embedding embed_;
  nn::LSTM lstm_;
  nn::BatchNorm1d norm_;
};

/// Writes the floats of each input that it gets to inputs.f32.
class Echo : public trainer::Model {
 public:
  explicit Echo(const Context& context)
      : file_(context.run_folder() / "inputs.f32"),
        logits_(register_parameter("logits", torch::zeros({10}))) {}

  Batch forward(const Batch& batch) override {
    const torch::Tensor input = batch["input"].contiguous();
    std::ofstream(file_, std::ios::app)
        << std::string_view(static_cast<const char*>(input.const_data_ptr()), input.nbytes());
    return {{"output", logits_.expand({input.size(0), -1})}};
  }

 private:
  std::filesystem::path file_;
  torch::Tensor logits_;
};

}  // namespace

void add_models(trainer::Registry& registry) {
  registry.add<Net, NetOptions>("Net", "Two layers, with oddities on request.");
  registry.add<Conv, ConvOptions>("Conv", "Two convolutions.");
  registry.add<Echo>("Echo", "Writes down its inputs.");
  registry.add<Recurrent>("Recurrent", "An LSTM with tied weights.");
}

}  // namespace probe
