// A libFuzzer target for tokenizer.json. An input is such a file, then a zero byte, then a text.
// Refusing it with an error of LibTorch's or of the JSON library is right; all else is a finding.

#include "plugins/text/tokenizer/json_tokenizer.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  const std::string_view input(bytes, size);
  const std::size_t end = input.find('\0');
  try {
    const text::JsonTokenizer tokenizer(text::parse_json(input.substr(0, end)));
    tokenizer.decode(tokenizer.encode(input.substr(end + 1), text::Start::kText));
  } catch (const c10::Error&) {
    return 0;
  } catch (const text::Json::exception&) {
    return 0;
  }
  return 0;
}
