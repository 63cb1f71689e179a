#pragma once

#include <trainer/plugin.h>

namespace vision {

void add_cnn(trainer::Registry& registry);
void add_idx_dataset(trainer::Registry& registry);
void add_mlp(trainer::Registry& registry);

}  // namespace vision
