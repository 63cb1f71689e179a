#include <torch/library.h>

#include "probe.h"

namespace {

// Statics like these crash a host that unloads its plugins, or destroys them in the wrong order.
const torch::Tensor kStaticTensor = torch::ones({3});  // NOLINT(bugprone-throwing-static-*)

torch::Tensor add_ones(const torch::Tensor& input) { return input + kStaticTensor; }

}  // namespace

TORCH_LIBRARY(probe, library) { library.def("add_ones", add_ones); }  // NOLINT

TRAINER_PLUGIN("probe probe.extra", "1.2.3", registry) {
  probe::add_callbacks(registry);
  probe::add_datasets(registry);
  probe::add_flaws(registry);
  probe::add_habits(registry);
  probe::add_models(registry);
  probe::add_oddities(registry);
  probe::add_replay(registry);
  probe::add_samples(registry);
  probe::add_training(registry);
  probe::add_untraceable(registry);
}
