# What the program and the library both do around the core's Session.
add_library(common_without_torch OBJECT cpu_quota.cpp requirements.cpp run_claim.cpp version.cpp)
use_host_headers(common_without_torch light)
compile_in_batches(common_without_torch 8)

add_library(trainer_common STATIC
  prediction.cpp preflight.cpp process_setup.cpp time_limit.cpp
  weights/preload.cpp weights/weight_matching.cpp weights/weights.cpp weights/weights_path.cpp)
use_host_headers(trainer_common torch)
target_link_libraries(trainer_common PUBLIC trainer_core PRIVATE common_without_torch)
compile_in_batches(trainer_common 8)
