#include "label_lines.h"

#include <c10/util/Exception.h>
#include <c10/util/error.h>

#include <charconv>
#include <cmath>

#include "../../common/file_type.h"

namespace vision {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, start);
    parts.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

}  // namespace

void LabelLine::append_numbers(std::size_t first, std::size_t count, std::string_view meaning,
                               std::vector<double>& numbers) const {
  for (const std::string_view word : std::span(words).subspan(first)) {
    const char* end = std::to_address(word.end());
    const auto result = std::from_chars(std::to_address(word.begin()), end, numbers.emplace_back());
    TORCH_CHECK(result.ec == std::errc() && result.ptr == end && std::isfinite(numbers.back()),
                place, ": \"", word.substr(0, 40),
                "\" is not a finite number; numbers have a decimal point, and spaces between them");
  }
  TORCH_CHECK(words.size() - first == count, place, ": the line has ", words.size() - first,
              " numbers, and there must be ", count, ": ", meaning);
}

void for_each_line(const std::filesystem::path& file,
                   const std::function<void(const LabelLine&)>& use) {
  const std::string type = common::real_type_of(file);
  TORCH_CHECK(type.empty(), file.string(), " is not a text file of labels", type);
  std::ifstream stream(file, std::ios::binary);
  TORCH_CHECK(stream, "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
  int64_t number = 0;
  for (std::string text; std::getline(stream, text);) {
    TORCH_CHECK(text.find('\0') == std::string::npos, file.string(),
                " is not text in UTF-8; if it is in UTF-16, save it as UTF-8");
    // ICVL's lines end in two carriage returns and a line feed.
    const auto lines =
        split(std::string_view(text).substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0), "\r");
    number += lines.empty() ? 1 : 0;
    for (const std::string_view line : lines) {
      const LabelLine own{.place = c10::str(file.string(), ":", ++number),
                          .words = split(line, " \t")};
      if (!own.words.empty()) {
        use(own);
      }
    }
  }
  TORCH_CHECK(!stream.bad(), "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
}

}  // namespace vision
