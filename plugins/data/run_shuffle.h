#pragma once

#include <trainer/random.h>

#include <vector>

namespace data {

using Indices = std::vector<int64_t>;

/// Joins the lists at random, and keeps the order within each.
Indices interleave(const std::vector<Indices>& lists, trainer::Random& random);

/// A shuffle for samples that are stored in runs of these sizes, such as files. It takes the runs
/// in a random order, and mixes up to `at_once` of them. Each is read from its start to its end,
/// shuffled only within windows of `window` samples.
Indices shuffle_runs(const Indices& sizes, int64_t at_once, int64_t window,
                     trainer::Random& random);

}  // namespace data
