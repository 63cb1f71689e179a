find_path(SENTENCEPIECE_INCLUDE_DIR sentencepiece_processor.h REQUIRED)
find_library(SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)

trainer_add_plugin(text
  gpt.cpp language_model.cpp perplexity.cpp plugin.cpp text_file.cpp token_cache.cpp token_file.cpp
  token_header.cpp tokenizer.cpp tokens.cpp)
target_include_directories(text_plugin SYSTEM PRIVATE "${SENTENCEPIECE_INCLUDE_DIR}")
target_link_libraries(text_plugin PRIVATE
  Crc32c::crc32c nlohmann_json::nlohmann_json "${SENTENCEPIECE_LIBRARY}")
compile_in_batches(text_plugin 20)
