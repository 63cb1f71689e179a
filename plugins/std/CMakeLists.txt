trainer_add_plugin(std
  accuracy.cpp adam.cpp count_metrics.cpp early_stopping.cpp ema.cpp label_losses.cpp labels.cpp losses.cpp
  mixup.cpp mlp.cpp muon.cpp output_layer_entropy.cpp own_batches.cpp plateau.cpp plugin.cpp predictor.cpp profiler.cpp random_data.cpp
  ranking_metrics.cpp regression_metrics.cpp rmsprop.cpp samplers.cpp schedules.cpp sgd.cpp sparsity.cpp
  distillation.cpp supervised.cpp weighted_sum.cpp lora/adapted_pass.cpp lora/lora.cpp lora/peft.cpp)
target_link_libraries(std_plugin PRIVATE nlohmann_json::nlohmann_json)
compile_in_batches(std_plugin 20)
