#include "run_shuffle.h"

#include <algorithm>

#include "../common/shuffle.h"

namespace data {

Indices interleave(const std::vector<Indices>& lists, trainer::Random& random) {
  Indices joined;
  for (int64_t number = 0; const Indices& list : lists) {
    joined.insert(joined.end(), list.size(), number++);
  }
  common::shuffle(joined, random);
  std::vector<std::size_t> taken(lists.size());
  for (int64_t& slot : joined) {
    slot = lists.begin()[slot][taken.begin()[slot]++];
  }
  return joined;
}

Indices shuffle_runs(const Indices& sizes, int64_t at_once, int64_t window,
                     trainer::Random& random) {
  Indices starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), int64_t{0});
  const int64_t count = std::ssize(sizes);
  Indices runs = common::count_up(count);
  common::shuffle(runs, random);
  // Groups of even sizes, so that no epoch ends with one run alone.
  const int64_t groups = (count + at_once - 1) / at_once;
  Indices order;
  for (int64_t group = 0; group < groups; ++group) {
    std::vector<Indices> lists;
    for (int64_t at = group * count / groups; at < (group + 1) * count / groups; ++at) {
      const int64_t size = sizes.begin()[runs.begin()[at]];
      Indices& list = lists.emplace_back(common::count_up(size, starts.begin()[runs.begin()[at]]));
      for (int64_t first = 0; first < size; first += window) {
        common::shuffle({list.begin() + first, list.begin() + std::min(first + window, size)},
                        random);
      }
    }
    std::ranges::copy(interleave(lists, random), std::back_inserter(order));
  }
  return order;
}

}  // namespace data
