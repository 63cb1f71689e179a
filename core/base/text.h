#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::core {

/// The parts between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);

/// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view word,
                                   const std::vector<std::string>& candidates);

/// `; did you mean "X"?` if a candidate is close, else the list of them all.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

/// The first few of `names` with commas between them, and how many more there are.
std::string some_of(const std::vector<std::string>& names);

/// 1234567 as "1,234,567".
std::string with_commas(std::int64_t number);

/// "1 rank", "2 ranks".
std::string counted(std::int64_t number, std::string_view noun);

}  // namespace trainer::core
