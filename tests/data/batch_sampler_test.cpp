#include "core/data/batch_sampler.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

// The seed is fixed by RC_PARAMS, in tests/CMakeLists.txt.

namespace trainer::core {
namespace {

using Indices = std::vector<std::int64_t>;

template <class T>
T between(T low, T high) {
  return *rc::gen::resize(100, rc::gen::inRange<T>(low, high + 1));
}

BatchSampler random_sampler() {
  return {.epoch_size = between<std::int64_t>(1, 300),
          .global_batch = between<std::int64_t>(1, 40),
          .shuffle = *rc::gen::arbitrary<bool>(),
          .seed = *rc::gen::arbitrary<std::uint64_t>()};
}

Indices epoch_order(const BatchSampler& sampler, std::int64_t epoch, int world_size,
                    std::int64_t offset = 0) {
  Indices order;
  for (; sampler.batches_from(offset) > 0; offset += sampler.global_batch) {
    for (int rank = 0; rank < world_size; ++rank) {
      std::ranges::copy(sampler.share(epoch, offset, rank, world_size), std::back_inserter(order));
    }
  }
  return order;
}

RC_GTEST_PROP(BatchSampler, GivesEachSampleOnce, ()) {
  const BatchSampler sampler = random_sampler();
  Indices order = epoch_order(sampler, between(0, 1000), between(1, 9));
  std::ranges::sort(order);
  Indices all(static_cast<std::size_t>(sampler.epoch_size));
  std::iota(all.begin(), all.end(), 0);
  RC_ASSERT(order == all);
}

RC_GTEST_PROP(BatchSampler, OrderIgnoresWorldSizeBatchSizeAndStartingPoint, ()) {
  BatchSampler sampler = random_sampler();
  const Indices whole = epoch_order(sampler, 3, 1);
  sampler.global_batch = between(1, 40);
  const auto offset = between<std::int64_t>(0, sampler.epoch_size);
  RC_ASSERT(epoch_order(sampler, 3, between(1, 9), offset) ==
            Indices(whole.begin() + offset, whole.end()));
}

RC_GTEST_PROP(BatchSampler, SharesDifferByOneAtMost, ()) {
  const BatchSampler sampler = random_sampler();
  const int world_size = between(1, 9);
  const auto first = std::ssize(sampler.share(0, 0, 0, world_size));
  for (int rank = 1; rank < world_size; ++rank) {
    const auto fewer = first - std::ssize(sampler.share(0, 0, rank, world_size));
    RC_ASSERT(fewer == 0 || fewer == 1);
  }
}

RC_GTEST_PROP(BatchSampler, DropLastLeavesOutOnlyTheShortBatch, ()) {
  BatchSampler sampler = random_sampler();
  Indices expected = epoch_order(sampler, 0, 2);
  expected.resize(expected.size() -
                  static_cast<std::size_t>(sampler.epoch_size % sampler.global_batch));
  sampler.drop_last = true;
  RC_ASSERT(epoch_order(sampler, 0, 2) == expected);
}

TEST(BatchSampler, AllOrdersOfASmallSetAreEquallyLikely) {
  const BatchSampler sampler{.epoch_size = 4, .global_batch = 4, .shuffle = true};
  std::map<Indices, double> counts;
  for (int epoch = 0; epoch < 24'000; ++epoch) {
    ++counts[epoch_order(sampler, epoch, 1)];
  }
  double chi_square = 0;
  for (const auto& entry : counts) {
    chi_square += (entry.second - 1000) * (entry.second - 1000) / 1000;
  }
  EXPECT_EQ(counts.size(), 24);
  EXPECT_LT(chi_square, 49.7);  // the 99.9th percentile at 23 degrees of freedom
}

TEST(BatchSampler, ShufflesATrillionSamplesEvenlyWithoutATable) {
  const BatchSampler sampler{
      .epoch_size = 1'000'000'000'000, .global_batch = 10'000, .shuffle = true};
  const Indices batch = sampler.share(0, 0, 0, 1);
  EXPECT_NEAR(std::accumulate(batch.begin(), batch.end(), 0.0) / 1e16, 0.5, 0.01);
}

TEST(Random, IsSplitMix64) {
  // The published first outputs from the state 0. Stored runs resume by this stream.
  Random random(std::initializer_list<std::uint64_t>{});
  EXPECT_EQ(random.bits(), 0xe220a8397b1dcdafU);
  EXPECT_EQ(random.bits(), 0x6e789e6aa1b965f4U);
}

TEST(Random, HasTheMomentsThatItPromises) {
  Random random{1, 2};
  constexpr int kDraws = 100'000;
  double sum = 0;
  double squares = 0;
  std::map<std::int64_t, double> faces;
  for (int draw = 0; draw < kDraws; ++draw) {
    const double value = random.normal(1, 2);
    sum += value;
    squares += (value - 1) * (value - 1);
    ++faces[random.integer_inclusive(-1, 1)];
  }
  EXPECT_NEAR(sum / kDraws, 1, 0.02);
  EXPECT_NEAR(squares / kDraws, 4, 0.06);
  ASSERT_EQ(faces.size(), 3);
  EXPECT_NEAR(faces[-1] / kDraws, 1.0 / 3, 0.005);
  EXPECT_NEAR(faces[1] / kDraws, 1.0 / 3, 0.005);
}

}  // namespace
}  // namespace trainer::core
