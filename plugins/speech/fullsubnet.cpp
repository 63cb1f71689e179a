#include "components.h"
#include "mask_model.h"
#include "sequence_model.h"

namespace speech {
namespace {

using torch::Tensor;
using trainer::Batch;

struct FullSubNetOptions {
  int64_t num_freqs = 257;
  int64_t look_ahead = 2;
  std::string sequence_model = "LSTM";
  int64_t fb_num_neighbors = 0;
  int64_t sb_num_neighbors = 15;
  std::optional<std::string> fb_output_activate_function = "ReLU";
  std::optional<std::string> sb_output_activate_function;
  int64_t fb_model_hidden_size = 512;
  int64_t sb_model_hidden_size = 384;
  std::string norm_type = "offline_laplace_norm";
  int64_t num_groups_in_drop_band = 2;
  bool weight_init = true;

  static void describe(trainer::Args<FullSubNetOptions>& args) {
    using O = FullSubNetOptions;
    args.field("num_freqs", &O::num_freqs, "The number of frequency bins, which is n_fft / 2 + 1.")
        .min(1);
    describe_recurrence(args);
    args.field(
            "fb_num_neighbors", &O::fb_num_neighbors,
            "The number of full-band outputs on each side of a bin that the sub-band model sees.")
        .min(0);
    args.field("sb_num_neighbors", &O::sb_num_neighbors,
               "The number of magnitudes on each side of a bin that the sub-band model sees.")
        .min(0);
    allow_activations(args.field("fb_output_activate_function", &O::fb_output_activate_function,
                                 "The activation after the full-band model."));
    allow_activations(args.field("sb_output_activate_function", &O::sb_output_activate_function,
                                 "The activation after the sub-band model."));
    args.field("fb_model_hidden_size", &O::fb_model_hidden_size,
               "The number of units in each of the full-band model's two layers.")
        .min(1);
    args.field("sb_model_hidden_size", &O::sb_model_hidden_size,
               "The number of units in each of the sub-band model's two layers.")
        .min(1);
    describe_norm(args);
    args.field("num_groups_in_drop_band", &O::num_groups_in_drop_band,
               "In training, each sample keeps one frequency bin in this many.")
        .min(1);
    describe_weight_init(args);
  }
};

/// Hao, Su, Horaud and Li: "FullSubNet: a full-band and sub-band fusion model for real-time
/// single-channel speech enhancement", ICASSP 2021.
class FullSubNet : public MaskModel {
 public:
  explicit FullSubNet(const FullSubNetOptions& options)
      : MaskModel(options.num_freqs, options.look_ahead, options.norm_type), options_(options) {
    TORCH_CHECK(
        std::max({options.fb_num_neighbors, options.sb_num_neighbors,
                  options.num_groups_in_drop_band - 1}) < options.num_freqs,
        "num_freqs is ", options.num_freqs,
        ", which is too few for fb_num_neighbors, sb_num_neighbors or num_groups_in_drop_band");
    full_band_ = register_module("fb_model", std::make_shared<SequenceModel>(SequenceOptions{
                                                 .cell = options.sequence_model,
                                                 .inputs = options.num_freqs,
                                                 .hidden = options.fb_model_hidden_size,
                                                 .layers = 2,
                                                 .outputs = options.num_freqs,
                                                 .activation = options.fb_output_activate_function,
                                                 .weight_init = options.weight_init}));
    sub_band_ = register_module(
        "sb_model", std::make_shared<SequenceModel>(SequenceOptions{
                        .cell = options.sequence_model,
                        .inputs = 2 * (options.sb_num_neighbors + options.fb_num_neighbors + 1),
                        .hidden = options.sb_model_hidden_size,
                        .layers = 2,
                        .outputs = 2,
                        .activation = options.sb_output_activate_function,
                        .weight_init = options.weight_init}));
  }

  bool keep_all_bands() override { return std::exchange(options_.num_groups_in_drop_band, 1) > 1; }

  Pass start_pass() override {
    return [this, state = State{.input_norm = new_norm(), .band_norm = new_norm()}](
               const Tensor& magnitudes) mutable { return masks(magnitudes, state); };
  }

 private:
  struct State {
    Norm input_norm;
    Norm band_norm;
    SequenceModel::State full_band = {};
    SequenceModel::State sub_band = {};
  };

  Batch masks(const Tensor& input, State& state) {
    const int64_t samples = input.size(0);
    const Tensor overview =
        full_band_->forward(state.input_norm(input).squeeze(1), state.full_band).to(input.dtype());
    Tensor bands =
        state.band_norm(torch::cat({with_neighbors(input.squeeze(1), options_.sb_num_neighbors),
                                    with_neighbors(overview, options_.fb_num_neighbors)},
                                   2));
    Batch result;
    // A batch with fewer samples than groups would leave some frequencies untrained.
    if (const int64_t groups = options_.num_groups_in_drop_band;
        is_training() && groups > 1 && samples >= groups) {
      const auto integers = input.options().dtype(torch::kLong);
      const Tensor rows = torch::arange(samples, integers).unsqueeze(1);
      const Tensor bins = rows % groups + torch::arange(num_freqs() / groups, integers) * groups;
      bands = bands.flatten(0, 1)
                  .index_select(0, (rows * num_freqs() + bins).flatten())
                  .unflatten(0, bins.sizes());
      result.set("bins", bins);
    }
    result.set("output", sub_band_->forward(bands.flatten(0, 1), state.sub_band)
                             .unflatten(0, {samples, -1})
                             .transpose(1, 2));
    return result;
  }

  FullSubNetOptions options_;
  std::shared_ptr<SequenceModel> full_band_;
  std::shared_ptr<SequenceModel> sub_band_;
};

}  // namespace

void add_fullsubnet(trainer::Registry& registry) {
  add_with_alias<FullSubNet, FullSubNetOptions>(
      registry, "FullSubNet", "fullsubnet.model.Model",
      "A full-band model that feeds one shared by all sub-bands.");
}

}  // namespace speech
