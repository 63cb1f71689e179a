#include "components.h"

namespace standard {
namespace {

/// One epoch that no run comes to the end of.
class OwnBatches : public trainer::Dataset {
 public:
  int64_t size() const override { return int64_t{1} << 50U; }

  trainer::Batch get(int64_t /*index*/, trainer::Random& /*random*/) const override {
    throw trainer::SetupError(
        "it has no samples, since a program gave this run its batches through "
        "trainer::Session::step\nname a dataset that is like them, as with --set "
        "validation_dataset.path=...");
  }
};

}  // namespace

void add_own_batches(trainer::Registry& registry) {
  registry.add<OwnBatches>("OwnBatches",
                           "Stands for the batches that a program gives to the library.");
}

}  // namespace standard
