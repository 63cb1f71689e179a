find_path(SENTENCEPIECE_INCLUDE_DIR sentencepiece_processor.h REQUIRED)
find_library(SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

add_library(text_libraries INTERFACE)
target_include_directories(text_libraries SYSTEM INTERFACE
  "${SENTENCEPIECE_INCLUDE_DIR}" "${PCRE2_INCLUDE_DIR}" "${UTF8PROC_INCLUDE_DIR}")
target_link_libraries(text_libraries INTERFACE "${SENTENCEPIECE_LIBRARY}" "${PCRE2_LIBRARY}" "${UTF8PROC_LIBRARY}")

trainer_add_plugin(text
  example_rows.cpp generator.cpp json_lines.cpp language_model.cpp perplexity.cpp plugin.cpp records.cpp
  text_file.cpp token_cache.cpp token_file.cpp token_header.cpp tokens.cpp
  choices/multiple_choice.cpp choices/questions.cpp choices/scores.cpp
  model/block.cpp model/decoder.cpp model/gpt.cpp model/model_config.cpp model/pretrained.cpp
  tokenizer/bpe.cpp tokenizer/chat_template.cpp tokenizer/json_tokenizer.cpp tokenizer/regex.cpp
  tokenizer/stages.cpp tokenizer/tokenizer.cpp)
target_link_libraries(text_plugin PRIVATE Crc32c::crc32c nlohmann_json::nlohmann_json text_libraries Threads::Threads)
compile_in_batches(text_plugin 20)
