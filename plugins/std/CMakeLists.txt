trainer_add_plugin(std
  accuracy.cpp adam.cpp early_stopping.cpp ema.cpp losses.cpp own_batches.cpp plateau.cpp plugin.cpp
  profiler.cpp random_data.cpp schedules.cpp sgd.cpp sparsity.cpp supervised.cpp)
target_link_libraries(std_plugin PRIVATE nlohmann_json::nlohmann_json)
compile_in_batches(std_plugin 20)
