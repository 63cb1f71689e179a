# What needs no LibTorch header is kept apart: it compiles and lints in a fraction of the time.
add_library(trainer_base STATIC
  base/error.cpp base/file.cpp base/install.cpp base/json.cpp base/status.cpp base/text.cpp
  checkpoint/manifest.cpp checkpoint/pickle.cpp
  cli/options.cpp cli/scaffold.cpp
  config/check.cpp config/compare.cpp config/fields.cpp config/load.cpp config/parse.cpp
  config/paths.cpp config/resolve.cpp config/scalars.cpp config/schema.cpp config/settings.cpp
  config/value.cpp
  data/sampler.cpp
  dist/backend_choice.cpp dist/launcher.cpp dist/network.cpp dist/placement.cpp dist/rendezvous.cpp
  dist/shared_region.cpp
  plugin/audit.cpp plugin/catalog.cpp plugin/elf.cpp plugin/listing.cpp plugin/load.cpp
  plugin/requirements.cpp plugin/search.cpp plugin/stamp.cpp plugin/version.cpp
  report/console.cpp report/log.cpp report/run_folder.cpp report/verdicts.cpp)
target_include_directories(trainer_base PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(trainer_base
  PUBLIC trainer_sdk fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Boost::headers CLI11::CLI11 Crc32c::crc32c spdlog::spdlog tomlplusplus::tomlplusplus
          ${CMAKE_DL_LIBS})
# A wheel's include folder has a fmt of its own, which must not hide the one that is linked.
get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/first")
file(CREATE_LINK "${fmt_headers}/fmt" "${CMAKE_CURRENT_BINARY_DIR}/first/fmt" SYMBOLIC)
target_include_directories(trainer_base SYSTEM BEFORE PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/first")
target_compile_definitions(trainer_base PRIVATE BOOST_DLL_USE_STD_FS TRAINER_VERSION="${PROJECT_VERSION}")
target_precompile_headers(trainer_base PRIVATE
  <chrono> <filesystem> <fstream> <functional> <ranges> <fmt/ranges.h> <nlohmann/json.hpp>)
compile_in_batches(trainer_base 6)

add_library(trainer_core STATIC
  base/guard.cpp
  checkpoint/checkpoint.cpp checkpoint/match.cpp checkpoint/safetensors.cpp
  checkpoint/state_dicts.cpp checkpoint/store.cpp checkpoint/tensors.cpp checkpoint/torch_file.cpp
  checkpoint/weights.cpp
  cli/commands.cpp cli/launch.cpp
  cpu/allocator.cpp cpu/attention.cpp cpu/batch_norm.cpp cpu/gelu.cpp cpu/lstm.cpp cpu/matrix.cpp
  cpu/max_pool.cpp cpu/norm.cpp cpu/onednn.cpp cpu/products.cpp cpu/tuning.cpp
  data/collate.cpp data/loader.cpp data/repeatability.cpp
  dist/backward.cpp dist/connect.cpp dist/gloo.cpp dist/group.cpp dist/shared_memory.cpp
  dist/sync_batch_norm.cpp dist/threads.cpp
  engine/agreement.cpp engine/assembly.cpp engine/checkup.cpp engine/context.cpp engine/evaluate.cpp
  engine/exhibits.cpp engine/loop.cpp engine/loss_scale.cpp engine/models.cpp engine/number.cpp
  engine/non_finite.cpp engine/predict.cpp engine/rank.cpp engine/reporter.cpp engine/restore.cpp
  engine/run.cpp engine/runtime.cpp engine/saver.cpp engine/states.cpp engine/stepper.cpp
  engine/sums.cpp engine/task.cpp engine/updater.cpp
  report/history.cpp report/media.cpp report/model_summary.cpp report/tensorboard.cpp)
target_link_libraries(trainer_core PUBLIC trainer_base PRIVATE mimalloc ZLIB::ZLIB)
target_include_directories(trainer_core SYSTEM PRIVATE $<TARGET_PROPERTY:DNNL::dnnl,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(trainer_core PRIVATE TRAINER_ONEDNN_SONAME="$<TARGET_SONAME_FILE_NAME:DNNL::dnnl>")
# For the loops of cpu/. GCC vectorises no loop with a comparison while that could trap.
target_compile_options(trainer_core PRIVATE -fopenmp-simd -fno-trapping-math)
if(NOT LibTorch_OPENMP)
  message(WARNING "This compiler cannot use LibTorch's threads, so the fast CPU kernels are off; build with GCC")
endif()
target_include_directories(trainer_core SYSTEM PRIVATE dist/gloo_shim)
# Not <torch/torch.h>: even precompiled, its layers' virtual functions cost each compile seconds.
target_precompile_headers(trainer_core PRIVATE <ATen/ATen.h> <torch/nn/module.h>
  <torch/csrc/distributed/c10d/ProcessGroup.hpp> <nlohmann/json.hpp> <fmt/ranges.h>)
compile_in_batches(trainer_core 6)

add_subdirectory(dist/backends)
