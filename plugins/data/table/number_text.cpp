#include "number_text.h"

#include <arrow/util/value_parsing.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace data {
namespace {

constexpr std::array<std::string_view, 4> kSpaces = {" ", "\t", "\u00A0", "\u202F"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool take(std::string_view& text, std::string_view start) {
  const bool has_it = text.starts_with(start);
  text.remove_prefix(has_it ? start.size() : 0);
  return has_it;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<double> plain_number(std::string_view text, char mark) {
  double number = 0;
  return arrow::internal::StringToFloat(text.data(), text.size(), mark, &number)
             ? std::optional(number)
             : std::nullopt;
}

/// "-1234.5" for "−1,234.5".
std::optional<std::string> ungrouped(std::string_view text, char mark) {
  std::string plain = take(text, "-") || take(text, "\u2212") ? "-" : "";
  take(text, plain.empty() ? "+" : "");
  const std::string_view first = take_digits(text);
  plain += first;
  const std::array<std::string_view, 6> separators = {
      mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"};
  const auto* separator = std::ranges::find_if(
      separators, [&](std::string_view candidate) { return text.starts_with(candidate); });
  while (separator != separators.end() && take(text, *separator)) {
    const std::string_view group = take_digits(text);
    if (group.size() != 3 || first.empty() || first.size() > 3 || first.front() == '0') {
      return std::nullopt;
    }
    plain += group;
  }
  return plain += text;
}

bool is_word(std::string_view cell, std::string_view word) {
  return std::ranges::equal(cell, word, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

}  // namespace

std::string_view trimmed(std::string_view cell) {
  const auto is_plain = [](char letter) { return static_cast<signed char>(letter) > ' '; };
  for (std::size_t size = 0; !cell.empty() && !(is_plain(cell.front()) && is_plain(cell.back())) &&
                             size != cell.size();) {
    size = cell.size();
    for (const std::string_view space : kSpaces) {
      take(cell, space);
      cell.remove_suffix(cell.ends_with(space) ? space.size() : 0);
    }
  }
  return cell;
}

std::optional<double> parse_number(std::string_view cell, char mark) {
  if (const auto number = plain_number(cell, mark)) {
    return number;
  }
  if (is_word(cell, "true") || is_word(cell, "false")) {
    return is_word(cell, "true") ? 1 : 0;
  }
  const bool is_percent = cell.ends_with('%');
  const auto text = ungrouped(is_percent ? trimmed(cell.substr(0, cell.size() - 1)) : cell, mark);
  return text ? plain_number(is_percent ? *text + "e-2" : *text, mark) : std::nullopt;
}

char decimal_mark_in(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) {
    return 0;
  }
  const bool with_point = parse_number(cell, '.').has_value();
  if (parse_number(cell, ',')) {
    return with_point ? '?' : ',';
  }
  return with_point ? '.' : '\0';
}

bool resembles_number(std::string_view cell) {
  bool has_digit = false;
  while (!cell.empty()) {
    if (!take_digits(cell).empty()) {
      has_digit = true;
    } else if (std::string_view(has_digit ? " .,+-/:%$()'TZ" : " .,+-$(").find(cell.front()) !=
               std::string_view::npos) {
      cell.remove_prefix(1);
    } else if (!take(cell, "€") && !take(cell, "£") && !take(cell, "¥") && !take(cell, "\u00A0")) {
      return false;
    }
  }
  return has_digit;
}

std::string number_text(double number) {
  if (number == std::round(number) && std::abs(number) < 1e18) {
    return std::to_string(std::llround(number));
  }
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

}  // namespace data
