// Built several times, as other teams' plugins or other versions, with the same names throughout.

#include <torch/torch.h>
#include <trainer/plugin.h>

// NOLINTBEGIN(misc-use-internal-linkage): names that the linker could mix up are the point
TRAINER_API int helper_number();

struct TRAINER_API Team {
  static int& number() {
    static int number = 0;
    return number;
  }
};

struct TRAINER_API Net : trainer::Model {
  trainer::Context context;
  torch::nn::Linear layer = register_module("layer", torch::nn::Linear(4, 3));

  explicit Net(const trainer::Context& context) : context(context) {}
  trainer::Batch forward(const trainer::Batch& batch) override {
    context.log_scalar("model_code", TEAM_NUMBER);
    context.log_scalar("model_static", Team::number());
    return {{"output", layer(batch["input"])}};
  }
};

struct TRAINER_API Error : trainer::Loss {
  trainer::Context context;

  explicit Error(const trainer::Context& context) : context(context) {}
  trainer::LossValue compute(const trainer::Batch& output, const trainer::Batch& batch) override {
    context.log_scalar("loss_code", TEAM_NUMBER);
    context.log_scalar("loss_static", Team::number());
    return {.mean = torch::cross_entropy_loss(output["output"], batch["target"])};
  }
};
// NOLINTEND(misc-use-internal-linkage)

TRAINER_PLUGIN(TEAM_MODULE, TEAM_VERSION, registry) {
#ifdef TEAM_HAS_HELPER
  Team::number() = helper_number();
#else
  Team::number() = TEAM_NUMBER;
#endif
  registry.add<Net>("Net", "One layer.");
  registry.add<Error>("Error", "Cross-entropy.");
}
