# How a rank finds the others, and a run its config. The library in tools/library uses this too.
add_library(launch_without_torch OBJECT
  launch/backend_choice.cpp launch/network.cpp launch/placement.cpp launch/rendezvous.cpp)
add_library(trainer_launch STATIC
  launch/config_consistency.cpp launch/hub_files.cpp launch/join_ranks.cpp launch/run_config.cpp)

# The program is a library, so that tests can call its parts. This half needs no header of LibTorch's.
add_library(program_without_torch OBJECT
  gpu_errors.cpp options.cpp rank_status.cpp scripts.cpp tables.cpp task.cpp
  check/check_report.cpp check/library_check.cpp
  commands/demo_data.cpp commands/listing.cpp commands/scaffold.cpp commands/schema.cpp
  launch/make_task.cpp launch/supervisor.cpp
  rank/lr_suggestion.cpp rank/terminal.cpp)

# Sweeps and reports need none either.
add_library(experiments OBJECT
  compare/comparison.cpp compare/curves.cpp compare/logged_media.cpp compare/report.cpp compare/table.cpp
  report/page.cpp sweep/trial_changes.cpp sweep/trial_pool.cpp sweep/trials.cpp)

add_library(trainer_program STATIC
  check/dataset_check.cpp check/differing_names.cpp check/plugin_check.cpp
  commands/commands.cpp
  export/examples.cpp export/folder.cpp export/free_sizes.cpp export/model.cpp export/trace.cpp export/weights.cpp
  launch/launch.cpp
  rank/lr_finder.cpp rank/model_summary.cpp rank/predict.cpp rank/prediction_table.cpp
  rank/rank.cpp rank/step_timing.cpp rank/terminal_sink.cpp
  sweep/sweep.cpp)

foreach(target experiments launch_without_torch program_without_torch)
  use_host_headers(${target} light)
  target_link_libraries(${target} PRIVATE Boost::headers CLI11::CLI11)
endforeach()
use_host_headers(trainer_launch torch)
use_host_headers(trainer_program torch)
target_link_libraries(trainer_launch PUBLIC trainer_common PRIVATE launch_without_torch)
target_link_libraries(trainer_program PUBLIC trainer_launch PRIVATE experiments program_without_torch)

# It reads gigabytes, and so is optimised more than the precompiled header allows.
set_source_files_properties(compare/curves.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)

foreach(target experiments launch_without_torch program_without_torch trainer_launch)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TRAINER_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
endforeach()
compile_in_batches(trainer_program 8)
set_source_files_properties(check/dataset_check.cpp check/plugin_check.cpp commands/commands.cpp launch/launch.cpp
  check/differing_names.cpp sweep/sweep.cpp PROPERTIES UNITY_GROUP trainer_program_rank_0)

add_executable(trainer main.cpp)
target_link_libraries(trainer PRIVATE trainer_program)
add_dependencies(product trainer)
