trainer_add_plugin(std
  accuracy.cpp adam.cpp early_stopping.cpp ema.cpp losses.cpp plateau.cpp plugin.cpp profiler.cpp
  schedules.cpp sgd.cpp supervised.cpp)
