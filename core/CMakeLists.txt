# The files that need no header of LibTorch's. They are part of libtrainer like the rest.
add_library(core_without_torch OBJECT
  base/file.cpp base/install.cpp base/json.cpp base/text.cpp
  checkpoint/manifest.cpp
  config/check.cpp config/compare.cpp config/field_text.cpp config/hub_name.cpp config/load.cpp config/parse.cpp
  config/expand_path.cpp config/resolve.cpp config/check_scalar.cpp config/settings.cpp config/value.cpp
  data/batch_sampler.cpp
  log/log.cpp log/run_folder.cpp
  plugin/catalog.cpp plugin/elf.cpp plugin/load.cpp
  plugin/runtime_plugins.cpp plugin/search.cpp plugin/stamp.cpp)
use_host_headers(core_without_torch light)
target_link_libraries(core_without_torch PRIVATE
  Boost::headers Crc32c::crc32c ${TRAINER_SPDLOG_TARGET} tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
target_compile_definitions(core_without_torch PRIVATE BOOST_DLL_USE_STD_FS TRAINER_VERSION="${PROJECT_VERSION}")
compile_in_batches(core_without_torch 8)

add_library(trainer_core STATIC
  base/error_context.cpp
  checkpoint/checkpoint.cpp checkpoint/safetensors.cpp checkpoint/store.cpp checkpoint/tensor_copies.cpp
  checkpoint/class_names.cpp checkpoint/data_info.cpp checkpoint/fingerprint.cpp checkpoint/weight_fit.cpp
  data/batch_stream.cpp data/collate.cpp data/custom_order.cpp data/loader.cpp data/skip_limit.cpp
  dist/ddp.cpp dist/gloo.cpp dist/gradient_sync.cpp dist/group.cpp
  dist/sync_batch_norm.cpp dist/threads.cpp
  log/jsonl_sink.cpp log/media_log.cpp log/metric_sums.cpp log/metrics_logger.cpp log/running_sums.cpp
  train/best_tracker.cpp train/channels_last.cpp train/checkpoint_writer.cpp
  train/component_context.cpp train/component_factory.cpp train/components.cpp
  train/deferred_scalar.cpp train/grad_scaler.cpp train/graphed_gradients.cpp train/models.cpp train/non_finite.cpp
  train/resume.cpp train/device_setup.cpp train/loop_schedule.cpp
  train/session.cpp train/session_files.cpp train/step_runner.cpp train/stop_requests.cpp train/updater.cpp
  train/validation.cpp train/data_facts.cpp)
set_target_properties(trainer_core PROPERTIES OUTPUT_NAME trainer)
use_host_headers(trainer_core torch)
target_link_libraries(trainer_core PRIVATE core_without_torch)
target_include_directories(trainer_core SYSTEM PRIVATE dist/gloo_shim)
compile_in_batches(trainer_core 7)
