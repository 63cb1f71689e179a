#pragma once

#include <utf8proc.h>

#include <array>
#include <string>
#include <string_view>

namespace text {

/// Takes the first character off a text that is not empty. It is negative for a byte that is not
/// UTF-8.
inline int32_t take_character(std::string_view& text) {
  int32_t character = -1;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &character);
  text.remove_prefix(size > 0 ? static_cast<std::size_t>(size) : 1);
  return character;
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text) < 0) {
      return false;
    }
  }
  return true;
}

inline std::string to_utf8(int32_t character) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data())};
}

inline bool continues_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80U; }

/// Unicode's White_Space.
inline bool is_space(int32_t character) {
  const auto category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

inline std::string_view without_leading_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_character(rest));) {
    text = rest;
  }
  return text;
}

inline std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    std::size_t last = text.size() - 1;
    while (last > 0 && continues_character(text[last])) {
      --last;
    }
    if (std::string_view rest = text.substr(last); !is_space(take_character(rest))) {
      break;
    }
    text = text.substr(0, last);
  }
  return text;
}

inline std::string replace_all(std::string_view text, std::string_view old, std::string_view with) {
  std::string result;
  for (std::size_t at = 0; !old.empty() && (at = text.find(old)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(with);
    text.remove_prefix(at + old.size());
  }
  return result.append(text);
}

}  // namespace text
