#include "tools/trainer/check/dataset_check.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <future>
#include <latch>

#include "core/base/text.h"
#include "core/checkpoint/tensor_copies.h"
#include "core/dist/threads.h"
#include "tools/trainer/check/differing_names.h"

namespace trainer::cli {
namespace {

constexpr std::int64_t kBatches = 8;
constexpr std::int64_t kBatchSize = 8;
constexpr std::int64_t kThreads = 4;
constexpr std::int64_t kRounds = 3;

/// A copy, since a dataset that reuses its buffer would change the earlier result too.
TensorMap contents_of(const Batch& batch) {
  TensorMap contents = cpu_copies(batch.tensors());
  for (const auto& [name, texts] : batch.texts()) {
    for (std::size_t row = 0; row < texts.size(); ++row) {
      contents[fmt::format("{}[{}]", name, row)] = tensor_from_bytes(texts[row], at::kByte);
    }
  }
  return contents;
}

/// Runs `work` on a thread like the loader's, so that sums round as they do there.
template <class Work>
auto on_loader_thread(Work work) {
  return std::async(std::launch::async, [work] {
    compute_on_this_thread_only();
    return work();
  });
}

class RepeatedReader {
 public:
  explicit RepeatedReader(DataSource source) : source_(std::move(source)) {
    source_.sampler.global_batch = std::min(source_.sampler.global_batch, kBatchSize);
    const std::int64_t count = std::min(source_.sampler.batches_from(0), kBatches);
    on_loader_thread([&] {
      for (std::int64_t number = 0; number < count; ++number) {
        expected_.push_back(read(source_, number));
      }
    }).get();
  }

  /// The names of what differs in the first batch that does, or nothing.
  std::string read_again(std::int64_t threads, std::int64_t rounds, bool by_sample = false) const {
    DataSource source = source_;
    source.by_sample = by_sample;
    std::latch start(threads);
    std::vector<std::future<std::string>> results;
    results.reserve(static_cast<std::size_t>(threads));
    for (std::int64_t thread = 0; thread < threads; ++thread) {
      results.push_back(on_loader_thread([&, thread] {
        start.arrive_and_wait();
        return read_backwards(source, thread, rounds);
      }));
    }
    std::string differences;
    for (auto& result : results) {
      differences = std::max(differences, result.get());
    }
    return differences;
  }

 private:
  static TensorMap read(const DataSource& source, std::int64_t number) {
    source.label.monitor->report_progress();
    return contents_of(source.read(0, number * source.sampler.global_batch).batch);
  }

  std::string read_backwards(const DataSource& source, std::int64_t shift,
                             std::int64_t rounds) const {
    const std::int64_t count = std::ssize(expected_);
    for (std::int64_t turn = (rounds * count) - 1; turn >= 0; --turn) {
      const std::int64_t number = (turn + shift) % count;
      const auto names =
          differing_names(expected_[static_cast<std::size_t>(number)], read(source, number));
      if (!names.empty()) {
        return some_of(names);
      }
    }
    return "";
  }

  DataSource source_;
  std::vector<TensorMap> expected_;
};

}  // namespace

std::string check_repeatability(const DataSource& source) {
  const RepeatedReader reader(source);
  if (const std::string names = reader.read_again(1, 1); !names.empty()) {
    return fmt::format(
        "gives another {} when a sample is read again\n"
        "draw only from the Random that get() is given, and return no buffer that is reused",
        names);
  }
  if (const std::string names = reader.read_again(kThreads, kRounds); !names.empty()) {
    return fmt::format(
        "gives another {} when {} threads read at once\n"
        "get() must change nothing that the threads share",
        names, kThreads);
  }
  if (dynamic_cast<const ServesBatches*>(source.dataset) != nullptr) {
    if (const std::string names = reader.read_again(1, 1, /*by_sample=*/true); !names.empty()) {
      return fmt::format("gives another {} from get_batch() than from get()", names);
    }
  }
  return "";
}

}  // namespace trainer::cli
