#include "components.h"

TRAINER_PLUGIN("std", "1.1.0", registry) {
  standard::add_supervised(registry);
  standard::add_distillation(registry);
  standard::add_mlp(registry);
  standard::add_lora(registry);
  standard::add_losses(registry);
  standard::add_label_losses(registry);
  standard::add_weighted_sum(registry);
  standard::add_sgd(registry);
  standard::add_adam(registry);
  standard::add_rmsprop(registry);
  standard::add_muon(registry);
  standard::add_schedules(registry);
  standard::add_plateau(registry);
  standard::add_accuracy(registry);
  standard::add_ranking_metrics(registry);
  standard::add_count_metrics(registry);
  standard::add_regression_metrics(registry);
  standard::add_early_stopping(registry);
  standard::add_ema(registry);
  standard::add_profiler(registry);
  standard::add_sparsity(registry);
  standard::add_random_data(registry);
  standard::add_own_batches(registry);
  standard::add_mixup(registry);
  standard::add_samplers(registry);
}
