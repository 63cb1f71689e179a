# tools/sanitize builds and runs these. Each compiles only the sources under test, instrumented.
function(add_sanitized name sanitizers)
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/")
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_compile_options(${name} PRIVATE -fsanitize=${sanitizers} -fno-sanitize-recover=all -O1 -g1)
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  # The batches of trainer_core hold these sources too. The linker keeps the first, instrumented copy.
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers} LINKER:--allow-multiple-definition)
  target_link_libraries(${name} PRIVATE trainer_core)
  # All the files are one batch, since no precompiled header has these flags.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${TRAINER_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

add_sanitized(fuzz_parsers fuzzer,address,undefined
  tests/sanitize/fuzz_parsers.cpp core/base/json.cpp core/base/text.cpp core/checkpoint/manifest.cpp
  plugins/runtime/torch_files/pickle.cpp core/checkpoint/safetensors.cpp plugins/runtime/torch_files/state_dicts.cpp
  core/checkpoint/tensor_copies.cpp plugins/runtime/torch_files/torch_file.cpp core/config/parse.cpp
  core/config/value.cpp core/plugin/elf.cpp core/plugin/stamp.cpp tools/common/version.cpp
  plugins/text/token_header.cpp plugins/vision/exif.cpp plugins/vision/idx_file.cpp)
target_link_libraries(fuzz_parsers PRIVATE Crc32c::crc32c tomlplusplus::tomlplusplus ZLIB::ZLIB)

add_sanitized(fuzz_exported fuzzer,address,undefined tests/sanitize/fuzz_exported.cpp
  plugins/pytorch/arithmetic.cpp plugins/pytorch/exported.cpp plugins/pytorch/expression.cpp plugins/pytorch/graph.cpp
  plugins/pytorch/fusion.cpp plugins/pytorch/graph_reader.cpp plugins/pytorch/imported.cpp plugins/pytorch/passes.cpp plugins/pytorch/program.cpp
  plugins/pytorch/schema.cpp plugins/pytorch/shapes.cpp plugins/pytorch/torchscript.cpp)
target_link_libraries(fuzz_exported PRIVATE ZLIB::ZLIB)

add_sanitized(fuzz_data fuzzer,address,undefined tests/sanitize/fuzz_data.cpp
  plugins/data/arrays/layout.cpp plugins/data/input_file.cpp plugins/data/shards/fields.cpp
  plugins/data/shards/tar_index.cpp plugins/data/table/csv_layout.cpp plugins/data/table/number_text.cpp
  plugins/data/table/read_table.cpp plugins/data/table/table_file.cpp)
target_link_libraries(fuzz_data PRIVATE Crc32c::crc32c data_libraries)

add_sanitized(fuzz_text fuzzer,address,undefined tests/sanitize/fuzz_text.cpp
  plugins/text/tokenizer/bpe.cpp plugins/text/tokenizer/json_tokenizer.cpp plugins/text/tokenizer/regex.cpp
  plugins/text/tokenizer/stages.cpp)
target_link_libraries(fuzz_text PRIVATE text_libraries)

add_sanitized(loader_races thread
  tests/data/loader_test.cpp core/base/error_context.cpp core/data/collate.cpp
  core/data/loader.cpp core/data/batch_sampler.cpp core/dist/threads.cpp)
target_link_libraries(loader_races PRIVATE $<LINK_ONLY:test_support> GTest::gmock_main)
