find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_subdirectory(plugins)
add_subdirectory(compat)
add_subdirectory(simulated)

add_executable(peak_memory support/peak_memory.cpp)
add_library(test_support STATIC support/end_to_end.cpp support/process.cpp support/sandbox.cpp)
target_link_libraries(test_support PUBLIC trainer_program GTest::gmock_main)
# Some tests call a runtime plugin's own functions, which its library does not export.
target_sources(test_support PRIVATE $<TARGET_OBJECTS:tensorboard_runtime>)
target_link_libraries(test_support PRIVATE PNG::PNG)
find_program(TRAINER_MPIRUN mpirun)
target_compile_definitions(test_support PUBLIC
  TRAINER_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TRAINER_BUILD_DIR="${PROJECT_BINARY_DIR}"
  TRAINER_CMAKE="${CMAKE_COMMAND}" TRAINER_COMPILER="${CMAKE_CXX_COMPILER}" TRAINER_MPIRUN="${TRAINER_MPIRUN}")
# The code under test is optimised. Optimising the assertions around it only slows the build.
target_compile_options(test_support PUBLIC -O0)
target_precompile_headers(test_support PRIVATE
  <filesystem> <ATen/ATen.h> <fmt/format.h> <gmock/gmock.h> <nlohmann/json.hpp>)
compile_in_batches(test_support 8)

# These call the code under test in their own process, and so need no binary and no component plugin.
add_executable(unit_tests
  checkpoint/formats_test.cpp checkpoint/published_test.cpp
  config/load_test.cpp config/merge_property_test.cpp
  cpu/allocator_test.cpp cpu/convolution_test.cpp cpu/fused_test.cpp cpu/kernels_test.cpp ../plugins/std/output_layer_entropy.cpp
  data/batch_stream_test.cpp data/loader_test.cpp data/batch_sampler_test.cpp
  dist/cpu_quota_test.cpp dist/placement_test.cpp dist/shared_region_test.cpp plugins/version_test.cpp
  experiments/curves_test.cpp experiments/trials_test.cpp
  fine_tuning/runtime_test.cpp
  pytorch/expression_test.cpp ../plugins/pytorch/arithmetic.cpp ../plugins/pytorch/expression.cpp
  simulated/nvrtc_test.cpp simulated/rnn_test.cpp
  train/best_tracker_test.cpp train/deferred_scalar_test.cpp train/grad_scaler_test.cpp
  train/gradient_sync_test.cpp train/metrics_logger_test.cpp train/loop_schedule_test.cpp
  train/session_test.cpp train/tiny_run.cpp)
foreach(plugin cpu_kernels fine_tuning shm torch_files)
  target_sources(unit_tests PRIVATE $<TARGET_OBJECTS:${plugin}_runtime>)
endforeach()
target_link_libraries(unit_tests PRIVATE test_support cuda_without_cuda mimalloc rapidcheck ZLIB::ZLIB)

add_executable(end_to_end_tests
  compat/compat_test.cpp compat/releases_test.cpp dist/launchers_test.cpp dist/sync_batch_norm_test.cpp
  e2e/compiler_cache_test.cpp e2e/config_test.cpp e2e/data_test.cpp e2e/ddp_test.cpp
  e2e/faults_test.cpp e2e/gpu_test.cpp e2e/layout_test.cpp e2e/lint_test.cpp e2e/loop_test.cpp
  e2e/no_fork_test.cpp e2e/odd_models_test.cpp e2e/ownership_test.cpp e2e/plugins_test.cpp
  e2e/pytorch_test.cpp e2e/recipes_test.cpp e2e/resume_test.cpp e2e/scale_test.cpp
  e2e/scaling_test.cpp e2e/sparsity_test.cpp e2e/speed_test.cpp e2e/tensorboard_test.cpp e2e/tools_test.cpp
  e2e/weights_test.cpp
  experiments/compare_test.cpp experiments/limits_test.cpp experiments/mlflow_test.cpp
  experiments/sweep_test.cpp experiments/tools_test.cpp
  fine_tuning/freeze_test.cpp fine_tuning/hub_test.cpp fine_tuning/memory_test.cpp fine_tuning/parity_test.cpp
  library/examples_test.cpp library/session_test.cpp
  own_data/formats_test.cpp own_data/order_test.cpp own_data/table_test.cpp
  pytorch/export_test.cpp pytorch/imported_test.cpp pytorch/predict_test.cpp pytorch/refusals_test.cpp
  sharing/check_test.cpp sharing/editors_test.cpp sharing/install_test.cpp sharing/manual_test.cpp
  sharing/scaffold_test.cpp sharing/teams_test.cpp
  simulated/device_test.cpp simulated/graphs_test.cpp
  speech/data_test.cpp speech/decoding_test.cpp speech/enhance_test.cpp speech/fixture.cpp
  speech/parity_test.cpp speech/stream_test.cpp speech/training_test.cpp text/records_test.cpp text/text_test.cpp
  vision/classes_test.cpp vision/hands_test.cpp vision/idx_test.cpp vision/images_test.cpp
  vision/nersc_test.cpp vision/pose_test.cpp vision/trihorn_test.cpp)
target_link_libraries(end_to_end_tests PRIVATE test_support trainer_session ZLIB::ZLIB "${SNDFILE_LIBRARY}")
add_dependencies(end_to_end_tests product benchmark_preload peak_memory probe_plugin simulated_device)

foreach(tests unit_tests end_to_end_tests)
  target_precompile_headers(${tests} REUSE_FROM test_support)
  compile_in_batches(${tests} 8)
endforeach()

# discover(TARGET FILTER LABEL [PROPERTY VALUE]...) gives CTest the tests that match a GoogleTest filter.
function(discover target filter label)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    TEST_FILTER "${filter}"
    PROPERTIES LABELS ${label} TIMEOUT 600 ENVIRONMENT "RC_PARAMS=seed=1 max_success=300" ${ARGN})
endfunction()

# Some tests start more threads than there are free cores, and spinning would hold up the others.
discover(unit_tests "*" unit ENVIRONMENT_MODIFICATION OMP_WAIT_POLICY=set:passive)
# The kernels are also compiled for narrower vectors than this processor may have.
foreach(capability default avx2)
  add_test(NAME Kernels.WithVectorsOf/${capability} COMMAND unit_tests --gtest_brief=1 --gtest_filter=Threads/Kernels.*/3)
  set_tests_properties(Kernels.WithVectorsOf/${capability} PROPERTIES LABELS slow TIMEOUT 600
    ENVIRONMENT "ATEN_CPU_CAPABILITY=${capability};OMP_WAIT_POLICY=passive")
endforeach()
# Only `tools/test --all` runs these. They need GCC or gdb, download a model's public weights, or take about a
# minute each. Every/ goes through all imported architectures, and all recipes' exports.
string(JOIN ":" slow_tests Install.CanBeMoved* *WithPython.Public* Bench.Every* *WorksAsWritten/debugging Every/*
  GpuKit.PassesItsOtherChecks LibraryExamples.BuildFromAnInstall* RecipesForOtherData.* Scale.MemoryIsFlat*)
# These need a browser or a server. They run alone, since one of them measures time on all cores.
set(with_tools WithExperimentTools.*)
discover(end_to_end_tests "-${slow_tests}:${with_tools}" end_to_end)
discover(end_to_end_tests "${slow_tests}" slow)
discover(end_to_end_tests "${with_tools}" slow RUN_SERIAL ON)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_subdirectory(sanitize)
endif()
