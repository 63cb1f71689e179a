#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  double gamma = 2;

  static void describe(trainer::Args<Options>& args) {
    args.field("gamma", &Options::gamma, "The larger this is, the less an easy sample counts.")
        .min(1);
  }
};

class Focal : public trainer::Loss {
 public:
  explicit Focal(const Options& options) : gamma_(options.gamma) {}

  trainer::LossValue compute(const trainer::Batch& output, const trainer::Batch& batch) override {
    const torch::Tensor surprise =
        -output["output"].log_softmax(1).gather(1, batch["target"].unsqueeze(1));
    const torch::Tensor doubt = 1 - (-surprise).exp();
    return {.mean = (doubt.pow(gamma_) * surprise).mean(),
            .terms = {{"cross_entropy", surprise.mean()}}};
  }

 private:
  double gamma_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Focal, Options>("Focal", "Cross-entropy that gives hard samples more weight.");
}
