#include "components.h"
#include "mask_model.h"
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
    describe_recurrence(args);
    args.field("hidden_size", &O::hidden_size,
               "The number of units in each of the three recurrent layers.")
        .min(1);
    allow_activations(args.field("output_activate_function", &O::output_activate_function,
                                 "The activation after the last layer."));
    describe_norm(args);
    describe_weight_init(args);
  }
};

class FullBand : public MaskModel {
 public:
  explicit FullBand(const FullBandOptions& options)
      : MaskModel(options.num_freqs, options.look_ahead, options.norm_type),
        model_(register_module("fullband_model", std::make_shared<SequenceModel>(SequenceOptions{
                                                     .cell = options.sequence_model,
                                                     .inputs = options.num_freqs,
                                                     .hidden = options.hidden_size,
                                                     .layers = 3,
                                                     .outputs = 2 * options.num_freqs,
                                                     .activation = options.output_activate_function,
                                                     .weight_init = options.weight_init}))) {}

  Pass start_pass() override {
    return [this, norm = Norm(new_norm()), state = SequenceModel::State()](
               const torch::Tensor& magnitudes) mutable -> trainer::Batch {
      return {
          {"output", model_->forward(norm(magnitudes).squeeze(1), state).unflatten(1, {2, -1})}};
    };
  }

 private:
  std::shared_ptr<SequenceModel> model_;
};

}  // namespace

void add_fullband(trainer::Registry& registry) {
  add_with_alias<FullBand, FullBandOptions>(
      registry, "FullBand", "fullband_baseline.model.Model",
      "FullSubNet's baseline: three recurrent layers over all bins.");
}

}  // namespace speech
