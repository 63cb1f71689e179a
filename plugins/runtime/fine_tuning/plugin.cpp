#include "plugins/runtime/fine_tuning/features.h"

namespace trainer::fine_tuning {
namespace {

class Plugin : public host::FineTuningPlugin {
 public:
  host::ForwardMode freeze_statistics(const NamedTensors& buffers) const override {
    return fine_tuning::freeze_statistics(buffers);
  }
  host::ForwardMode recompute_activations(c10::Device device) const override {
    return fine_tuning::recompute_activations(device);
  }
  std::unique_ptr<host::OptimizerShard> shard(const NamedTensors& parameters,
                                              host::OptimizerShard::Ranks ranks) const override {
    return fine_tuning::shard(parameters, std::move(ranks));
  }
};

}  // namespace
}  // namespace trainer::fine_tuning

TRAINER_RUNTIME_PLUGIN(training, trainer::fine_tuning::Plugin)
