trainer_add_plugin(track http.cpp metrics_tail.cpp mlflow.cpp mlflow_run.cpp run_files.cpp)
target_link_libraries(track_plugin PRIVATE
  CURL::libcurl nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus Threads::Threads)
compile_in_batches(track_plugin 8)
