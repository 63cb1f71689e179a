# The program is a library, so that tests can call its parts. This half needs no header of LibTorch's.
add_library(program_without_torch OBJECT
  gpu_errors.cpp options.cpp rank_status.cpp scripts.cpp task.cpp
  check/check_report.cpp check/library_check.cpp
  commands/demo_data.cpp commands/listing.cpp commands/scaffold.cpp commands/schema.cpp
  launch/backend_choice.cpp launch/make_task.cpp launch/network.cpp launch/placement.cpp
  launch/rendezvous.cpp launch/supervisor.cpp
  rank/terminal.cpp)
use_host_headers(program_without_torch light)
target_link_libraries(program_without_torch PRIVATE Boost::headers CLI11::CLI11)

add_library(trainer_program STATIC
  check/dataset_check.cpp check/plugin_check.cpp
  commands/commands.cpp commands/export.cpp
  launch/launch.cpp
  rank/config_consistency.cpp rank/join_ranks.cpp rank/model_summary.cpp rank/predict.cpp
  rank/rank.cpp rank/terminal_sink.cpp)
use_host_headers(trainer_program torch)
target_link_libraries(trainer_program PUBLIC trainer_core PRIVATE program_without_torch)

foreach(target program_without_torch trainer_program)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TRAINER_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
endforeach()

add_executable(trainer main.cpp)
target_link_libraries(trainer PRIVATE trainer_program)
add_dependencies(product trainer)
