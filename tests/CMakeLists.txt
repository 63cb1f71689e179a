find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_subdirectory(plugins)
add_subdirectory(compat)

add_library(test_support STATIC support/process.cpp support/sandbox.cpp)
target_link_libraries(test_support PUBLIC trainer_base GTest::gmock_main)
target_compile_definitions(test_support PRIVATE
  TRAINER_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TRAINER_BUILD_DIR="${PROJECT_BINARY_DIR}")

add_executable(light_tests
  config/load_test.cpp config/merge_property_test.cpp data/sampler_test.cpp dist/placement_test.cpp
  dist/shared_region_test.cpp e2e/tools_test.cpp plugins/version_test.cpp)
target_link_libraries(light_tests PRIVATE test_support rapidcheck)

add_executable(torch_tests
  checkpoint/formats_test.cpp cpu/allocator_test.cpp cpu/kernels_test.cpp data/loader_test.cpp
  support/end_to_end.cpp e2e/speed_test.cpp
  e2e/config_test.cpp e2e/data_test.cpp e2e/ddp_test.cpp e2e/faults_test.cpp e2e/loop_test.cpp
  e2e/plugins_test.cpp e2e/pytorch_test.cpp e2e/resume_test.cpp e2e/scale_test.cpp
  e2e/gpu_test.cpp e2e/recipes_test.cpp e2e/sparsity_test.cpp e2e/tensorboard_test.cpp
  e2e/weights_test.cpp dist/launchers_test.cpp dist/sync_batch_norm_test.cpp
  compat/compat_test.cpp sharing/check_test.cpp sharing/editors_test.cpp sharing/install_test.cpp
  sharing/manual_test.cpp sharing/scaffold_test.cpp sharing/teams_test.cpp
  speech/data_test.cpp speech/enhance_test.cpp speech/fixture.cpp speech/parity_test.cpp
  speech/training_test.cpp text/text_test.cpp
  vision/idx_test.cpp vision/images_test.cpp vision/pose_test.cpp)
target_link_libraries(torch_tests PRIVATE test_support trainer_core ZLIB::ZLIB "${SNDFILE_LIBRARY}")
target_precompile_headers(torch_tests PRIVATE <torch/torch.h> <nlohmann/json.hpp> <gmock/gmock.h>)
set_source_files_properties(sharing/install_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "TRAINER_CMAKE=\"${CMAKE_COMMAND}\";TRAINER_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
find_program(TRAINER_MPIRUN mpirun)
set_source_files_properties(dist/launchers_test.cpp PROPERTIES
  COMPILE_DEFINITIONS TRAINER_MPIRUN="${TRAINER_MPIRUN}")
add_dependencies(torch_tests product probe_plugin)

foreach(tests light_tests torch_tests)
  # The code under test is optimised. Optimising the assertions around it only slows the build.
  target_compile_options(${tests} PRIVATE -O0)
  gtest_discover_tests(${tests} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 600 ENVIRONMENT "RC_PARAMS=seed=1 max_success=300")
endforeach()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_subdirectory(sanitize)
endif()
