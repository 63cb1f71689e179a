#include "core/base/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

namespace trainer::core {
namespace {

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

/// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) {
      parts.emplace_back(text.substr(0, end));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::optional<std::string> nearest(std::string_view word,
                                   const std::vector<std::string>& candidates) {
  const std::string wanted = lowered(word.substr(0, 256));
  const std::size_t too_far = std::max<std::size_t>(wanted.size() / 3, 1) + 1;
  std::optional<std::string> best;
  std::size_t best_distance = too_far;
  for (const std::string& candidate : candidates) {
    const std::string known = lowered(candidate);
    std::size_t distance = edit_distance(wanted, known);
    if (std::min(wanted.size(), known.size()) >= 4 &&
        (known.find(wanted) != std::string::npos || wanted.find(known) != std::string::npos)) {
      distance = std::min(distance, too_far - 1);
    }
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  if (const auto near = nearest(word, candidates)) {
    return fmt::format("; did you mean \"{}\"?", *near);
  }
  return candidates.empty() ? "; there are none"
                            : fmt::format("; choose from: {}", fmt::join(candidates, ", "));
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kShown = 6;
  const std::ptrdiff_t hidden = std::max<std::ptrdiff_t>(std::ssize(names) - kShown, 0);
  return fmt::format("{}{}", fmt::join(names.begin(), names.end() - hidden, ", "),
                     hidden == 0 ? "" : fmt::format(" and {} more", hidden));
}

std::string with_commas(std::int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string counted(std::int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

}  // namespace trainer::core
