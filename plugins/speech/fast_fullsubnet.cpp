#include "components.h"
#include "mask_model.h"
#include "sequence_model.h"
#include "spectrum.h"

namespace speech {
namespace {

using torch::Tensor;
using trainer::Batch;

struct FastOptions {
  int64_t look_ahead = 2;
  int64_t shrink_size = 2;
  std::string sequence_model = "LSTM";
  int64_t num_mels = 64;
  int64_t encoder_input_size = 257;
  std::vector<int64_t> encoder_hidden_sizes = {384, 257};
  int64_t bottleneck_hidden_size = 384;
  int64_t bottleneck_num_layers = 2;
  int64_t decoder_hidden_size = 512;
  int64_t noisy_input_num_neighbors = 5;
  int64_t encoder_output_num_neighbors = 0;
  std::string norm_type = "offline_laplace_norm";
  bool weight_init = false;
  Acoustics acoustics;

  static void describe(trainer::Args<FastOptions>& args) {
    using O = FastOptions;
    describe_recurrence(args);
    args.field("shrink_size", &O::shrink_size,
               "The sub-band model runs once for this many frames, on their mean.")
        .min(1)
        .max(1e4);
    args.field("num_mels", &O::num_mels, "The number of mel bands.").min(1).max(1e4);
    args.field("encoder_input_size", &O::encoder_input_size,
               "The number of frequency bins, which is n_fft / 2 + 1.")
        .min(2);
    args.field("encoder_hidden_sizes", &O::encoder_hidden_sizes,
               "The number of units in the encoder's first and second layer.")
        .size(2)
        .min(1);
    args.field("bottleneck_hidden_size", &O::bottleneck_hidden_size,
               "The number of units in each layer of the sub-band model.")
        .min(1);
    args.field("bottleneck_num_layers", &O::bottleneck_num_layers,
               "The number of layers in the sub-band model.")
        .min(1);
    args.field("decoder_hidden_size", &O::decoder_hidden_size,
               "The number of units in each of the decoder's two layers.")
        .min(1);
    args.field("noisy_input_num_neighbors", &O::noisy_input_num_neighbors,
               "The number of mel bands on each side of a band that the sub-band model sees.")
        .min(0);
    args.field("encoder_output_num_neighbors", &O::encoder_output_num_neighbors,
               "The number of encoder outputs on each side of a band that the sub-band model sees.")
        .min(0);
    describe_norm(args);
    describe_weight_init(args);
    args.section("acoustics", &O::acoustics, Acoustics::kHelp);
  }
};

/// [bins, bands]: triangles that are evenly spaced on HTK's mel scale, each with a peak of 1.
Tensor mel_filters(int64_t bins, int64_t bands, int64_t rate) {
  const double highest = static_cast<double>(rate) / 2;
  const Tensor hertz = torch::linspace(0, highest, bins, torch::kDouble).unsqueeze(1);
  const Tensor points =
      700 * torch::linspace(0, std::log1p(highest / 700), bands + 2, torch::kDouble).expm1();
  const Tensor widths = points.diff();
  const Tensor rising = (hertz - points.slice(0, 0, -2)) / widths.slice(0, 0, -1);
  const Tensor falling = (points.slice(0, 2) - hertz) / widths.slice(0, 1);
  return torch::minimum(rising, falling).clamp_min(0).to(torch::kFloat);
}

/// Hao and Li: "Fast FullSubNet: accelerate full-band and sub-band fusion model for single-channel
/// speech enhancement", arXiv 2212.09019.
class FastFullSubNet : public MaskModel {
 public:
  explicit FastFullSubNet(const FastOptions& options)
      : MaskModel(options.encoder_input_size, options.look_ahead, options.norm_type),
        options_(options) {
    const int64_t mels = options.num_mels;
    const int64_t noisy_side = options.noisy_input_num_neighbors;
    const int64_t encoded_side = options.encoder_output_num_neighbors;
    TORCH_CHECK(std::max(noisy_side, encoded_side) < mels, "num_mels is ", mels,
                ", which is too few for noisy_input_num_neighbors or encoder_output_num_neighbors");
    const auto add = [&](Module& parent, const char* name, SequenceOptions own) {
      own.cell = options.sequence_model;
      own.weight_init = options.weight_init;
      return parent.register_module(name, std::make_shared<SequenceModel>(own));
    };
    const auto group = [&](const char* name) -> Module& {
      return *register_module(name, std::make_shared<Module>());
    };
    const int64_t first = options.encoder_hidden_sizes[0];
    Module& encoder = group("encoder");
    encoder_[0] = add(encoder, "0", {.inputs = mels, .hidden = first});
    encoder_[1] = add(encoder, "1",
                      {.inputs = first,
                       .hidden = options.encoder_hidden_sizes[1],
                       .outputs = mels,
                       .activation = "ReLU"});
    filters_ = group("mel_scale")
                   .register_buffer("fb", mel_filters(num_freqs(), mels, options.acoustics.sr));
    bottleneck_ = add(*this, "bottleneck",
                      {.inputs = 2 * (noisy_side + encoded_side + 1),
                       .hidden = options.bottleneck_hidden_size,
                       .layers = options.bottleneck_num_layers,
                       .outputs = 1,
                       .activation = "ReLU"});
    const int64_t width = options.decoder_hidden_size;
    Module& decoder = group("decoder_lstm");
    decoder_[0] = add(decoder, "0", {.inputs = 2 * mels, .hidden = width});
    decoder_[1] = add(decoder, "1", {.inputs = width, .hidden = width, .outputs = 2 * num_freqs()});
  }

  Pass start_pass() override {
    return [this, state = State{.input_norm = new_norm(), .band_norm = new_norm()}](
               const Tensor& magnitudes) mutable -> Batch {
      const Tensor mels = to_mels(magnitudes);
      const Tensor encoded =
          through(encoder_, state.input_norm(mels).squeeze(1), state.encoder).to(mels.dtype());
      const Tensor bands =
          torch::cat({with_neighbors(mels.squeeze(1), options_.noisy_input_num_neighbors),
                      with_neighbors(encoded, options_.encoder_output_num_neighbors)},
                     2);
      const Tensor both = torch::cat({encoded, sub_bands(bands, state).to(mels.dtype())}, 1);
      return {{"output", through(decoder_, both, state.decoder).unflatten(1, {2, -1})}};
    };
  }

 private:
  using TwoModels = std::array<std::shared_ptr<SequenceModel>, 2>;
  using TwoStates = std::array<SequenceModel::State, 2>;

  struct State {
    Norm input_norm;
    Norm band_norm;
    TwoStates encoder = {};
    SequenceModel::State bottleneck = {};
    TwoStates decoder = {};
    /// The frames of a group that is not yet whole.
    Tensor waiting = {};
    /// The sub-band model's output for frames that are still to come.
    Tensor ahead = {};
  };

  static Tensor through(const TwoModels& models, const Tensor& input, TwoStates& states) {
    return models[1]->forward(models[0]->forward(input, states[0]), states[1]);
  }

  /// A loud band's sum would overflow fp16.
  Tensor to_mels(const Tensor& magnitudes) const {
    const c10::impl::ExcludeDispatchKeyGuard in_fp32(c10::autocast_dispatch_keyset);
    return magnitudes.to(filters_.dtype()).transpose(2, 3).matmul(filters_).transpose(2, 3);
  }

  /// From [B, mels, width, T] to [B, mels, T]. The first frame is a group of its own. A group's
  /// output serves its last frame and those up to the next group's last, so none looks ahead.
  Tensor sub_bands(const Tensor& bands, State& state) const {
    const int64_t size = options_.shrink_size;
    const Tensor frames =
        state.waiting.defined()
            ? torch::cat({state.waiting, bands}, 3)
            : torch::cat({bands.slice(3, 0, 1).repeat({1, 1, 1, size}), bands.slice(3, 1)}, 3);
    // No frame takes the output of a short last group, but an offline norm counts its values.
    const int64_t used = is_causal() ? frames.size(3) / size * size : frames.size(3);
    state.waiting = frames.slice(3, used);
    if (used > 0) {
      const Tensor groups =
          torch::avg_pool2d(frames.slice(3, 0, used), {1, size}, {1, size}, 0, /*ceil_mode=*/true,
                            /*count_include_pad=*/false);
      const Tensor outputs =
          bottleneck_->forward(state.band_norm(groups).flatten(0, 1), state.bottleneck)
              .reshape({bands.size(0), options_.num_mels, -1, 1})
              .repeat({1, 1, 1, size})
              .flatten(2);
      state.ahead = state.ahead.defined() ? torch::cat({state.ahead, outputs}, 2) : outputs;
    }
    const int64_t count = bands.size(3);
    return std::exchange(state.ahead, state.ahead.slice(2, count)).slice(2, 0, count);
  }

  FastOptions options_;
  Tensor filters_;
  TwoModels encoder_;
  std::shared_ptr<SequenceModel> bottleneck_;
  TwoModels decoder_;
};

}  // namespace

void add_fast_fullsubnet(trainer::Registry& registry) {
  add_with_alias<FastFullSubNet, FastOptions>(
      registry, "FastFullSubNet", "fast_fullsubnet.model.Model",
      "FullSubNet for real time: its sub-band model runs on mel bands, and on fewer frames.");
}

}  // namespace speech
