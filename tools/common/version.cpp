#include "tools/common/version.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>
#include <cstdint>
#include <vector>

#include "core/base/text.h"
#include "tools/common/names.h"

namespace trainer::cli {
namespace {

struct Version {
  std::vector<std::uint64_t> numbers;
  std::string_view suffix;
};

Version parse(std::string_view text) {
  Version version{.numbers = {}, .suffix = text};
  for (;;) {
    std::uint64_t number = 0;
    const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
    if (problem != std::errc{}) {
      return version;
    }
    version.numbers.push_back(number);
    version.suffix = {end, text.end()};
    if (!version.suffix.starts_with('.')) {
      return version;
    }
    text = version.suffix.substr(1);
  }
}

std::strong_ordering compare(Version found, Version wanted) {
  const bool wildcard = wanted.suffix == ".*";
  const std::size_t length =
      wildcard ? wanted.numbers.size() : std::max(found.numbers.size(), wanted.numbers.size());
  found.numbers.resize(length);
  wanted.numbers.resize(length);
  const bool is_early = !wildcard && !found.suffix.empty() && !found.suffix.starts_with('+');
  return found.numbers == wanted.numbers && is_early ? std::strong_ordering::less
                                                     : found.numbers <=> wanted.numbers;
}

bool meets(const Version& found, std::string_view clause) {
  const std::size_t length = std::min(clause.find_first_not_of("<>=!"), clause.size());
  const std::string_view sign = clause.substr(0, length);
  const Version wanted = parse(clause.substr(length));
  constexpr std::array<std::string_view, 6> kSigns = {"==", "!=", ">=", "<=", ">", "<"};
  const bool tests_equality = sign == "==" || sign == "!=";
  if (std::ranges::count(kSigns, sign) == 0 || wanted.numbers.empty() ||
      (!wanted.suffix.empty() && (wanted.suffix != ".*" || !tests_equality))) {
    fail(R"("{}" is not a requirement; write ">=1.2", ">=1.2, <2", "==1.2.0" or "==1.2.*")",
         clause);
  }
  // "<2" is there to keep out all of version 2, its candidates too.
  const std::strong_ordering order =
      compare(sign == "<" ? Version{.numbers = found.numbers, .suffix = ""} : found, wanted);
  if (std::is_eq(order)) {
    return sign.ends_with('=') && sign != "!=";
  }
  return sign == "!=" || sign.starts_with(std::is_lt(order) ? '<' : '>');
}

}  // namespace

bool satisfies(std::string_view version, std::string_view requirement) {
  std::string text(requirement);
  std::erase(text, ' ');
  std::vector<std::string> clauses = split(text, ',');
  // An empty requirement is as wrong as an empty clause.
  clauses.resize(std::max<std::size_t>(clauses.size(), 1));
  // Not all_of, which would not reach a mistake in a later clause.
  return std::ranges::count_if(clauses, [&](const std::string& clause) {
           return !meets(parse(version), clause);
         }) == 0;
}

}  // namespace trainer::cli
