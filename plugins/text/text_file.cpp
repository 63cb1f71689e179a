#include "text_file.h"

#include <c10/util/Exception.h>

#include <array>

#include "../common/file_type.h"
#include "../common/files.h"
#include "tokenizer/unicode.h"

namespace text {

void check_text(std::string& start, const std::filesystem::path& file) {
  const std::string type = common::known_file_type(start);
  TORCH_CHECK(type.empty(), file.string(), " is not text; it is ", type);
  TORCH_CHECK(!start.starts_with("\xFF\xFE") && !start.starts_with("\xFE\xFF"), file.string(),
              " is in UTF-16; save it as UTF-8");
  TORCH_CHECK(start.substr(0, 4096).find('\0') == std::string::npos, file.string(),
              " is not text in UTF-8, and has no header that says what else it is\nsave text as "
              "UTF-8, and tokens with numpy.save");
  if (start.starts_with("\xEF\xBB\xBF")) {
    start.erase(0, 3);
  }
}

std::string doubt_about_text(const std::filesystem::path& file) {
  constexpr std::size_t kLookedAt = 65536;
  std::string start = common::start_of(file, kLookedAt);
  if (start.size() == kLookedAt) {
    start.resize(whole_characters(start));
  }
  check_text(start, file);
  constexpr std::array kRecords = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet"};
  if (std::ranges::count(kRecords, common::lower_extension(file.native())) > 0 ||
      start.starts_with("{\"") || start.starts_with("[{\"")) {
    return "it seems to hold records, whose keys, quotes and escapes are trained on like any text; "
           "write them as a .jsonl file, with one object on each line";
  }
  if (common::is_web_page(start)) {
    return "it is a web page, as a failed download leaves, and its markup is trained on like any "
           "text";
  }
  return is_utf8(start) ? "" : "it has bytes that are not UTF-8; save it as UTF-8";
}

std::size_t whole_characters(std::string_view text) {
  std::size_t end = text.size() - 1;
  while (end > 0 && end + 4 > text.size() && continues_character(text[end])) {
    --end;
  }
  return end;
}

}  // namespace text
