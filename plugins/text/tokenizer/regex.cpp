#include "regex.h"

#include <c10/util/Exception.h>
#define PCRE2_CODE_UNIT_WIDTH 8  // NOLINT(modernize-macro-to-enum): pcre2.h reads it
#include <pcre2.h>

#include <array>

namespace text {
namespace {

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// PCRE2's own \s also has U+180E, which Unicode no longer counts as a space.
std::string translated(const std::string& pattern) {
  std::string result;
  bool in_class = false;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    std::string part = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    if (part == "\\p" || part == "\\P") {
      part = pattern.substr(at, std::min(pattern.find('}', at), pattern.size()) + 1 - at);
    }
    const std::string_view next = std::string_view(pattern).substr(at);
    const bool differs =
        (part.size() == 2 && std::isalnum(static_cast<unsigned char>(part[1])) != 0 &&
         std::string_view("sSdDrntf").find(part[1]) == std::string_view::npos) ||
        (in_class ? part == "[" || next.starts_with("&&")
                  : next.starts_with("}+") || next.starts_with("{,") || next.starts_with("(?m"));
    TORCH_CHECK(!differs, "the pattern ", pattern, " has ", next.substr(0, 2),
                ", which is not supported");
    in_class = part == "[" || (in_class && part != "]");
    at += part.size() - 1;
    if (part == "\\s" || part == "\\S") {
      part = part == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    }
    result += part;
  }
  return result;
}

}  // namespace

Regex::Regex(const std::string& pattern)
    : Regex(translated(pattern), PCRE2_UCP | PCRE2_MULTILINE) {}

Regex Regex::literal(const std::string& text) { return {text, PCRE2_LITERAL}; }

Regex::Regex(const std::string& pattern, uint32_t options) {
  int problem = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   options | PCRE2_UTF, &problem, &place, nullptr);
  TORCH_CHECK(code != nullptr, "the pattern ", pattern,
              " is not supported: ", pcre_message(problem));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  uint32_t matches_nothing = 0;
  pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &matches_nothing);
  TORCH_CHECK(matches_nothing == 0, "the pattern ", pattern,
              " can match an empty text, which is not supported");
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

void Regex::split(std::string_view text,
                  const std::function<void(std::string_view, bool)>& use) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
  std::size_t done = 0;
  while (done < text.size()) {
    const int status = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                   reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), done,
                                   PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) {
      use(text.substr(done), false);
      return;
    }
    TORCH_CHECK(status >= 0, "the tokenizer's pattern fails on this text: ", pcre_message(status));
    if (span[0] > done) {
      use(text.substr(done, span[0] - done), false);
    }
    use(text.substr(span[0], span[1] - span[0]), true);
    done = span[1];
  }
}

}  // namespace text
