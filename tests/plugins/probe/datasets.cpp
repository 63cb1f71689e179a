#include <csignal>
#include <fstream>
#include <thread>

#include "probe.h"

namespace probe {
namespace {

struct PointsOptions {
  int64_t size = 24;
  std::string target = "class";
  double noise = 0;
  std::vector<int64_t> nan_at;
  std::optional<int64_t> throw_at;
  std::optional<int64_t> crash_at;
  bool ragged = false;
  std::filesystem::path folder;

  static void describe(Args<PointsOptions>& args) {
    using O = PointsOptions;
    args.field("size", &O::size, "Samples.").min(0);
    args.field("target", &O::target, "What to predict.")
        .choices({"class", "real", "soft", "tokens", "binary"});
    args.field("noise", &O::noise, "Random augmentation.");
    args.field("nan_at", &O::nan_at, "Samples with a NaN.");
    args.field("throw_at", &O::throw_at, "A sample that throws.");
    args.field("crash_at", &O::crash_at, "A sample that crashes.");
    args.field("ragged", &O::ragged, "Add a tensor whose length varies.");
    args.field("folder", &O::folder, "Where the data would be.");
  }
};

/// tests/oracle/twin.py has the same formulas.
class Points : public trainer::Dataset {
 public:
  explicit Points(PointsOptions options) : options_(std::move(options)) {}

  int64_t size() const override { return options_.size; }

  Batch get(int64_t index, trainer::Random& random) const override {
    TORCH_CHECK(index != options_.throw_at, "this sample is unreadable");
    if (index == options_.crash_at) {
      static_cast<void>(std::raise(SIGSEGV));
    }
    const torch::Tensor input =
        torch::sin(torch::arange(1, 5) * (static_cast<double>(index) + 0.5));
    Batch sample{{"input", input + (options_.noise * torch::randn({4}, random.generator()))},
                 {"target", target(index, input)},
                 {"index", torch::scalar_tensor(index, torch::kLong)},
                 {"random", torch::scalar_tensor(random.uniform(), torch::kDouble)}};
    if (std::ranges::count(options_.nan_at, index) > 0) {
      sample["input"][2] = std::nan("");
    }
    if (options_.ragged) {
      sample.set("ragged", torch::ones({index + 1}));
    }
    sample.set_text("name", {c10::str("point ", index)});
    return sample;
  }

 private:
  torch::Tensor target(int64_t index, const torch::Tensor& input) const {
    const torch::Tensor real = 2 * input.slice(0, 1).cumsum(0);
    if (options_.target == "tokens") {
      return (torch::arange(10) % 3)
          .masked_fill(torch::arange(10) >= (index % 2 == 0 ? 1 : 9), -100);
    }
    if (options_.target == "binary") {
      return (real[0] > 0).to(torch::kLong);
    }
    if (options_.target == "class") {
      return real.argmax();
    }
    return options_.target == "soft" ? real.softmax(0) : real;
  }

  PointsOptions options_;
};

class Padded : public Points, public trainer::Collates {
 public:
  using Points::Points;

  Batch collate(std::span<const Batch> samples) const override {
    Batch batch;
    for (const std::string name : {"input", "target", "index", "ragged"}) {
      std::vector<torch::Tensor> parts;
      for (const Batch& sample : samples) {
        parts.push_back(sample[name]);
      }
      batch.set(name, name == "ragged" ? torch::pad_sequence(parts, true) : torch::stack(parts));
    }
    return batch;
  }
};

struct UnevenOptions {
  std::vector<int64_t> rows;
  static void describe(Args<UnevenOptions>& args) {
    args.field("rows", &UnevenOptions::rows, "For each rank.").required();
  }
};

/// One sample for each rank, which stands for that rank's rows of one batch.
class Uneven : public Points, public trainer::ServesBatches {
 public:
  Uneven(const UnevenOptions& options, const Context& context)
      : Points({}),
        size_(std::ssize(options.rows)),
        first_(std::reduce(options.rows.begin(), options.rows.begin() + context.rank())),
        count_(options.rows.at(static_cast<std::size_t>(context.rank()))) {}

  int64_t size() const override { return size_; }

  Batch get_batch(std::span<const int64_t> indices,
                  std::span<trainer::Random> /*randoms*/) const override {
    const torch::Tensor rows = torch::arange(first_, first_ + count_).repeat({std::ssize(indices)});
    return {{"input", torch::sin(torch::outer(rows + 0.5, torch::arange(1, 5)))},
            {"target", rows % 3}};
  }

 private:
  int64_t size_, first_, count_;
};

/// Slow to prepare, so that a rank that does not wait finds nothing.
class Prepared : public Points {
 public:
  explicit Prepared(const PointsOptions& options) : Points(options) {
    TORCH_CHECK(std::filesystem::exists(options.folder / "cache"), "read before it was prepared");
  }

  static void prepare(const PointsOptions& options, const Context& context) {
    std::this_thread::sleep_for(std::chrono::seconds(7));
    std::ofstream(options.folder / "cache", std::ios::app) << "by rank " << context.rank() << "\n";
  }
};

}  // namespace

void add_datasets(trainer::Registry& registry) {
  registry.add<Points, PointsOptions>("Points", "Points from a formula.");
  registry.add<Padded, PointsOptions>("Padded", "Points with their own collation.");
  registry.add<Uneven, UnevenOptions>("Uneven", "A batch that ranks share as they are told.");
  registry.add<Prepared, PointsOptions>("probe.extra.Prepared", "Points with a cache.");
}

}  // namespace probe
