#include "json_lines.h"

#include "../common/files.h"
#include "text_file.h"
#include "tokenizer/unicode.h"

namespace text {

void JsonLine::read(const std::filesystem::path& file,
                    const std::function<void(const Json&)>& use) const {
  reading(file.string() + ":" + std::to_string(number), [&] {
    TORCH_CHECK(is_utf8(text), "it has bytes that are not UTF-8; save it as UTF-8");
    const std::string_view trimmed = without_trailing_space(without_leading_space(text));
    TORCH_CHECK(trimmed.starts_with('{') && trimmed.ends_with('}'),
                "each line must be one whole JSON object, without a comma after it");
    use(parse_json(trimmed));
  });
}

bool is_json_lines(const std::filesystem::path& file) {
  const std::string extension = common::lower_extension(file.native());
  return extension == ".jsonl" || extension == ".ndjson";
}

void for_each_line(const std::filesystem::path& file, const std::function<void(JsonLine)>& use) {
  std::ifstream stream(file, std::ios::binary);
  TORCH_CHECK(stream, "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
  std::string start = common::start_of(file, 4096);
  check_text(start, file);
  // JSON has no carriage return inside a string, so one can only end a line.
  const char end = start.find('\n') == std::string::npos && start.find("}\r{") != std::string::npos
                       ? '\r'
                       : '\n';
  int64_t number = 0;
  for (std::string text; std::getline(stream, text, end);) {
    ++number;
    // Files that were joined may each have had a byte-order mark.
    text.erase(0, text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
    if (!without_leading_space(text).empty()) {
      use({.text = std::exchange(text, {}), .number = number});
    }
  }
  TORCH_CHECK(!stream.bad(), "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
}

std::string keys_of(const Json& record) {
  std::vector<std::string> keys;
  for (const auto& entry : record.items()) {
    if (keys.size() < 20) {
      keys.push_back(Json(entry.key()).dump());
    }
  }
  return keys.empty() ? "has no keys" : "has the keys " + c10::Join(", ", keys);
}

}  // namespace text
