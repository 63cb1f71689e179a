#include "components.h"

TRAINER_PLUGIN("data", "1.0.0", registry) {
  data::add_table(registry);
  data::add_arrays(registry);
  data::add_shards(registry);
  data::add_split(registry);
  data::add_concat(registry);
  data::add_transformed(registry);
}
