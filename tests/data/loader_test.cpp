#include "core/data/loader.h"

#include <ATen/ATen.h>

#include <atomic>

#include "tests/support/sandbox.h"

// Also built with the thread sanitizer, by tests/sanitize.

namespace trainer::test {
namespace {

using core::DataLoader;
using core::DataSource;

/// Some samples are slow, so that workers finish out of order.
class Uneven : public Dataset {
 public:
  std::int64_t size() const override { return 103; }

  Batch get(std::int64_t index, Random& random) const override {
    ++reads;
    if (index == broken) {
      throw std::runtime_error("unreadable");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(index % 7 == 0 ? 2000 : 0));
    Batch sample{{"random", at::scalar_tensor(random.uniform(), at::kDouble)}};
    sample.set_text("name", {std::to_string(index)});
    return sample;
  }

  std::int64_t broken = -1;
  mutable std::atomic<int> reads = 0;
};

DataSource source_of(const Uneven& dataset, std::int64_t workers, bool shuffle = true) {
  return {.dataset = &dataset,
          .label = {.text = "[data]"},
          .sampler = {.epoch_size = dataset.size(), .global_batch = 4, .shuffle = shuffle},
          .workers = workers};
}

std::vector<std::pair<std::string, double>> read_epoch(const DataSource& source) {
  std::vector<std::pair<std::string, double>> samples;
  for (DataLoader loader(source, 2, 0); loader.remaining() > 0;) {
    const Batch batch = loader.next().batch;
    for (std::int64_t row = 0; const std::string& name : batch.text("name")) {
      samples.emplace_back(name, batch["random"][row++].item<double>());
    }
  }
  return samples;
}

TEST(Loader, GivesTheSameBatchesWithAnyNumberOfWorkers) {
  const Uneven dataset;
  const auto expected = read_epoch(source_of(dataset, 0));
  ASSERT_EQ(expected.size(), 103);
  for (const std::int64_t workers : {1, 3, 8, 40}) {
    EXPECT_EQ(read_epoch(source_of(dataset, workers)), expected) << workers;
  }
}

TEST(Loader, ReadsAheadButOnlySoFar) {
  const Uneven dataset;
  const DataSource source = source_of(dataset, 2);
  const DataLoader loader(source, 0, 0);
  while (dataset.reads < 16) {
    std::this_thread::yield();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(dataset.reads, 16);
}

TEST(Loader, ThrowsASamplesErrorInItsTurn) {
  Uneven dataset;
  dataset.broken = 9;
  const DataSource source = source_of(dataset, 4, /*shuffle=*/false);
  DataLoader loader(source, 0, 0);
  EXPECT_THAT(loader.next().indices, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(loader.next().indices, ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(error_of([&] { loader.next(); }), "[data], sample 9: unreadable");
}

TEST(Loader, CanBeDroppedAtAnyPoint) {
  const Uneven dataset;
  const DataSource source = source_of(dataset, 4);
  for (int taken = 0; taken < 26; ++taken) {
    DataLoader loader(source, 0, 0);
    for (int batch = 0; batch < taken; ++batch) {
      loader.next();
    }
    EXPECT_EQ(loader.remaining(), 26 - taken);
  }
}

}  // namespace
}  // namespace trainer::test
