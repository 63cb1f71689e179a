add_library(trainer_sdk SHARED
  src/args.cpp src/batch.cpp src/handles.cpp src/interfaces.cpp src/progress.cpp src/random.cpp
  src/registry.cpp src/state.cpp)
compile_in_batches(trainer_sdk 8)
add_library(Trainer::sdk ALIAS trainer_sdk)
target_include_directories(trainer_sdk PRIVATE "${PROJECT_SOURCE_DIR}"
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_link_libraries(trainer_sdk PUBLIC LibTorch::LibTorch)
target_compile_features(trainer_sdk PUBLIC cxx_std_20)
# Clang 18 changed how it spells templates such as Tensor::const_data_ptr<T>. LibTorch is built with
# GCC, which has the older spelling.
target_compile_options(trainer_sdk PUBLIC
  $<$<AND:$<CXX_COMPILER_ID:Clang>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,18>>:-fclang-abi-compat=17>)
# Every plugin in this build reuses it, which makes each compile several times faster.
target_precompile_headers(trainer_sdk PRIVATE <torch/torch.h>)
# The soname's number is TRAINER_SDK_ABI.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/cmake/sdk.map")
set_target_properties(trainer_sdk PROPERTIES DEFINE_SYMBOL "" SOVERSION 1 LINK_DEPENDS "${exports}")
target_link_options(trainer_sdk PRIVATE "LINKER:--version-script=${exports}")

include(cmake/TrainerAddPlugin.cmake)
