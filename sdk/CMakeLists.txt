add_library(trainer_sdk SHARED
  src/args.cpp src/batch.cpp src/handles.cpp src/interfaces.cpp src/progress.cpp src/random.cpp
  src/registry.cpp src/state.cpp)
add_library(Trainer::sdk ALIAS trainer_sdk)
target_include_directories(trainer_sdk PUBLIC include PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(trainer_sdk PUBLIC LibTorch::LibTorch)
target_compile_features(trainer_sdk PUBLIC cxx_std_20)
# Clang 18 changed how it spells templates such as Tensor::const_data_ptr<T>. LibTorch is built with
# GCC, which has the older spelling.
target_compile_options(trainer_sdk PUBLIC
  $<$<AND:$<CXX_COMPILER_ID:Clang>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,18>>:-fclang-abi-compat=17>)
# Every plugin in this build reuses it, which makes each compile several times faster.
target_precompile_headers(trainer_sdk PRIVATE <torch/torch.h>)
set_target_properties(trainer_sdk PROPERTIES DEFINE_SYMBOL "")

include(cmake/TrainerAddPlugin.cmake)

# Lets a project elsewhere find this build, with -DTrainer_DIR=<build>.
export(TARGETS trainer_sdk FILE "${PROJECT_BINARY_DIR}/TrainerTargets.cmake")
configure_file(cmake/TrainerConfig.cmake.in "${PROJECT_BINARY_DIR}/TrainerConfig.cmake" @ONLY)
