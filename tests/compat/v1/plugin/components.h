#pragma once

#include <torch/torch.h>
#include <trainer/plugin.h>

namespace frozen {

using trainer::Args;
using trainer::Batch;
using trainer::Context;
using trainer::State;

/// A table outside `args`, for the dataset and the model.
struct Space {
  int64_t width = 4;
  static void describe(Args<Space>& args) {
    args.field("width", &Space::width, "Values in an input.").min(2).max(64);
  }
};

void add_data(trainer::Registry& registry);
void add_training(trainer::Registry& registry);

}  // namespace frozen
