#include "components.h"

TRAINER_PLUGIN("vision", "0.1.0", registry) {
  vision::add_mlp(registry);
  vision::add_cnn(registry);
  vision::add_idx_dataset(registry);
}
