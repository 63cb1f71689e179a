#include "core/data/batch_stream.h"

#include <ATen/ATen.h>

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using core::BatchStream;
using core::DataPosition;
using Indices = std::vector<std::int64_t>;

class FiveNumbers : public Dataset {
 public:
  std::int64_t size() const override { return 5; }
  Batch get(std::int64_t index, Random& /*random*/) const override {
    return {{"number", at::scalar_tensor(index, at::kLong)}};
  }
};

Indices indices_in(const BatchStream::Batches& batches) {
  Indices all;
  for (const core::MicroBatch& part : batches.micro_batches) {
    all.insert(all.end(), part.indices.begin(), part.indices.end());
  }
  return all;
}

TEST(BatchStream, ReadsFromAnyPositionAndStopsAtTheEndOfAnEpoch) {
  const FiveNumbers dataset;
  const core::DataSource source{.dataset = &dataset,
                                .label = {},
                                .sampler = {.epoch_size = 5, .global_batch = 2},
                                .workers = 2};
  BatchStream stream(source);
  const auto first = stream.read({}, 2);
  EXPECT_EQ(indices_in(first), Indices({0, 1, 2, 3}));
  EXPECT_EQ(first.after, DataPosition(0, 4));
  EXPECT_EQ(indices_in(stream.read({.offset = 1}, 1)), Indices({1, 2}));
  const auto last = stream.read(first.after, 2);
  EXPECT_EQ(last.samples, 1);
  EXPECT_EQ(last.after, DataPosition(1, 0));
}

TEST(BatchStream, PaddingCountsForNothing) {
  const FiveNumbers dataset;
  for (const auto& [rank, row_weight] : {std::pair{0, 0.5}, {1, 0.0}}) {
    const core::DataSource source{.dataset = &dataset,
                                  .label = {},
                                  .sampler = {.epoch_size = 5, .global_batch = 4},
                                  .rank = rank,
                                  .world_size = 2,
                                  .pad_to_two_rows = true};
    const auto batches = BatchStream(source).read({.offset = 4}, 1);
    EXPECT_EQ(batches.samples, 1);
    EXPECT_TRUE(batches.micro_batches.at(0).batch["number"].equal(at::full({2}, 4)));
    EXPECT_EQ(batches.micro_batches.at(0).row_weight(), row_weight);
  }
}

}  // namespace
}  // namespace trainer::test
