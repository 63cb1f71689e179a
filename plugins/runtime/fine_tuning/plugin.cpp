#include "plugins/runtime/fine_tuning/features.h"

namespace trainer::fine_tuning {
namespace {

class Plugin : public host::FineTuningPlugin {
 public:
  host::ForwardMode freeze(const host::ModelTensors& model,
                           const std::vector<std::string>& patterns) const override {
    return fine_tuning::freeze(model, patterns);
  }
  host::SyncedForward sync_batch_norm(const host::AllReduce& all_reduce) const override {
    return fine_tuning::sync_batch_norm(all_reduce);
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
