#pragma once

#include <functional>
#include <future>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "core/dist/group.h"
#include "sdk/host/metrics_sink.h"

namespace trainer::test {

/// Runs `body` once for each rank, on threads that are connected through Gloo.
inline void on_ranks(int world_size, const std::function<void(const core::Group&)>& body) {
  const auto store = c10::make_intrusive<c10d::HashStore>();
  std::vector<std::future<void>> ranks;
  ranks.reserve(static_cast<std::size_t>(world_size));
  for (int rank = 0; rank < world_size; ++rank) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      const core::Group group({.rank = rank, .world_size = world_size},
                              [&] { return core::SharedStore{.store = store}; });
      body(group);
      group.disconnect();
    }));
  }
  for (auto& rank : ranks) {
    rank.get();
  }
}

struct RecordingSink : host::MetricsSink {
  void add_metrics(const host::MetricsRow& row) override { rows.push_back(row); }
  void add_sample_scores(std::int64_t /*step*/, const host::SampleScores& scores) override {
    samples = scores;
  }
  void add_image(std::int64_t /*step*/, std::string_view name, const at::Tensor& image) override {
    images[std::string(name)] = image;
  }

  std::vector<host::MetricsRow> rows;
  host::SampleScores samples;
  std::map<std::string, at::Tensor> images;
};

}  // namespace trainer::test
