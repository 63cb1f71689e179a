#pragma once

#include <trainer/plugin.h>

namespace data {

void add_arrays(trainer::Registry& registry);
void add_concat(trainer::Registry& registry);
void add_shards(trainer::Registry& registry);
void add_split(trainer::Registry& registry);
void add_table(trainer::Registry& registry);
void add_transformed(trainer::Registry& registry);

}  // namespace data
