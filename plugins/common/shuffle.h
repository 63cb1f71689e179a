#pragma once

#include <trainer/random.h>

#include <numeric>
#include <span>
#include <vector>

namespace common {

/// `count` numbers from `first` on.
inline std::vector<int64_t> count_up(int64_t count, int64_t first = 0) {
  std::vector<int64_t> numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// Fisher and Yates's shuffle. std::shuffle gives other orders with other standard libraries.
inline void shuffle(std::span<int64_t> items, trainer::Random& random) {
  for (int64_t last = std::ssize(items) - 1; last > 0; --last) {
    std::swap(items.begin()[last], items.begin()[random.integer_inclusive(0, last)]);
  }
}

}  // namespace common
