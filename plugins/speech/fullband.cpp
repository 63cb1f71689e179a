#include "components.h"
#include "mask_model.h"
#include "norms.h"
#include "sequence_model.h"

namespace speech {
namespace {

struct FullBandOptions {
  int64_t num_freqs = 257;
  int64_t look_ahead = 2;
  std::string sequence_model = "LSTM";
  int64_t hidden_size = 512;
  std::optional<std::string> output_activate_function;
  std::string norm_type = "offline_laplace_norm";
  bool weight_init = true;

  static void describe(trainer::Args<FullBandOptions>& args) {
    using O = FullBandOptions;
    args.field("num_freqs", &O::num_freqs, "The number of frequency bins, which is n_fft / 2 + 1.")
        .min(1);
    args.field("look_ahead", &O::look_ahead,
               "The number of future frames that a frame's mask depends on.")
        .min(0)
        .max(1e4);
    args.field("sequence_model", &O::sequence_model, "The kind of recurrent layer.")
        .choices({"LSTM", "GRU"});
    args.field("hidden_size", &O::hidden_size,
               "The number of units in each of the three recurrent layers.")
        .min(1);
    allow_activations(args.field("output_activate_function", &O::output_activate_function,
                                 "The activation after the last layer."));
    describe_norm(args);
    args.field("weight_init", &O::weight_init,
               "Start from orthogonal and Xavier weights, and normally distributed biases.");
  }
};

class FullBand : public MaskModel {
 public:
  explicit FullBand(const FullBandOptions& options)
      : MaskModel(options.num_freqs, options.look_ahead),
        norm_type_(options.norm_type),
        model_(register_module("fullband_model", std::make_shared<SequenceModel>(SequenceOptions{
                                                     .cell = options.sequence_model,
                                                     .inputs = options.num_freqs,
                                                     .hidden = options.hidden_size,
                                                     .layers = 3,
                                                     .outputs = 2 * options.num_freqs,
                                                     .activation = options.output_activate_function,
                                                     .weight_init = options.weight_init}))) {}

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor input = normalize(norm_type_, padded_input(batch)).squeeze(1);
    return {{"output", without_delay(model_->forward(input).unflatten(1, {2, -1}))}};
  }

 private:
  std::string norm_type_;
  std::shared_ptr<SequenceModel> model_;
};

}  // namespace

void add_fullband(trainer::Registry& registry) {
  add_with_alias<FullBand, FullBandOptions>(
      registry, "FullBand", "fullband_baseline.model.Model",
      "FullSubNet's baseline: three recurrent layers over all bins.");
}

}  // namespace speech
