// Defining the destructors here gives each interface one virtual table and one type_info, in this
// library. That is what lets the core dynamic_cast objects that a plugin made.

#include <trainer/output_layer.h>
#include <trainer/plugin.h>
#include <trainer/pretrained.h>
#include <trainer/sampler.h>
#include <trainer/stream.h>
#include <trainer/transform.h>

namespace trainer {

Model::~Model() = default;
Loss::~Loss() = default;
Dataset::~Dataset() = default;
Trainer::~Trainer() = default;
Optimizer::~Optimizer() = default;
Scheduler::~Scheduler() = default;
Metric::~Metric() = default;
Callback::~Callback() = default;
Sampler::~Sampler() = default;
Transform::~Transform() = default;

ServesBatches::~ServesBatches() = default;
Collates::~Collates() = default;
Stateful::~Stateful() = default;
FusesStep::~FusesStep() = default;
Subscribes::~Subscribes() = default;
Predicts::~Predicts() = default;
Summarizes::~Summarizes() = default;
HasConvolutions::~HasConvolutions() = default;
DefersOutputLayer::~DefersOutputLayer() = default;
TakesOutputLayer::~TakesOutputLayer() = default;
HasClasses::~HasClasses() = default;
HasFingerprint::~HasFingerprint() = default;
SkipsFiles::~SkipsFiles() = default;
Stateless::~Stateless() = default;
PredictsWithState::~PredictsWithState() = default;
SwapsWeights::~SwapsWeights() = default;
ServesColumns::~ServesColumns() = default;
ShufflesItself::~ShufflesItself() = default;
WrapsDatasets::~WrapsDatasets() = default;
Preprocesses::~Preprocesses() = default;
AppliesSigmoid::~AppliesSigmoid() = default;
SummarizesTensors::~SummarizesTensors() = default;
Shardable::~Shardable() = default;
Pretrained::~Pretrained() = default;
MayBeTrained::~MayBeTrained() = default;
AdaptsModel::~AdaptsModel() = default;
HasTransposedWeight::~HasTransposedWeight() = default;
SignalStream::~SignalStream() = default;
OpensStreams::~OpensStreams() = default;

SetupError::~SetupError() = default;

Scores Metric::summarize(Scores means) const { return means; }

Batch Transform::apply_without_augmentation(Batch sample) const {
  Random fixed{0};
  return apply(std::move(sample), fixed);
}

}  // namespace trainer
