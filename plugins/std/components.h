#pragma once

#include <trainer/plugin.h>

namespace standard {

void add_accuracy(trainer::Registry& registry);
void add_adam(trainer::Registry& registry);
void add_count_metrics(trainer::Registry& registry);
void add_distillation(trainer::Registry& registry);
void add_early_stopping(trainer::Registry& registry);
void add_ema(trainer::Registry& registry);
void add_label_losses(trainer::Registry& registry);
void add_lora(trainer::Registry& registry);
void add_losses(trainer::Registry& registry);
void add_mixup(trainer::Registry& registry);
void add_mlp(trainer::Registry& registry);
void add_muon(trainer::Registry& registry);
void add_own_batches(trainer::Registry& registry);
void add_plateau(trainer::Registry& registry);
void add_profiler(trainer::Registry& registry);
void add_random_data(trainer::Registry& registry);
void add_ranking_metrics(trainer::Registry& registry);
void add_regression_metrics(trainer::Registry& registry);
void add_rmsprop(trainer::Registry& registry);
void add_samplers(trainer::Registry& registry);
void add_schedules(trainer::Registry& registry);
void add_sgd(trainer::Registry& registry);
void add_sparsity(trainer::Registry& registry);
void add_supervised(trainer::Registry& registry);
void add_weighted_sum(trainer::Registry& registry);

}  // namespace standard
