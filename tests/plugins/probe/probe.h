#pragma once

// Components that make the host's behaviour visible to tests, on the public SDK alone.

#include <torch/torch.h>
#include <trainer/plugin.h>

namespace probe {

using trainer::Args;
using trainer::Batch;
using trainer::Context;
using trainer::Event;

void add_callbacks(trainer::Registry& registry);
void add_datasets(trainer::Registry& registry);
void add_flaws(trainer::Registry& registry);
void add_habits(trainer::Registry& registry);
void add_models(trainer::Registry& registry);
void add_oddities(trainer::Registry& registry);
void add_replay(trainer::Registry& registry);
void add_samples(trainer::Registry& registry);
void add_training(trainer::Registry& registry);
void add_untraceable(trainer::Registry& registry);

}  // namespace probe
