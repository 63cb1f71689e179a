#include <trainer/sampler.h>

#include "../common/columns.h"
#include "../common/ignored_class.h"
#include "../common/shuffle.h"
#include "components.h"

namespace standard {
namespace {

using trainer::Random;
using Indices = std::vector<int64_t>;

struct EpochLength {
  std::optional<int64_t> samples;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("samples", &EpochLength::samples,
               "The number of samples in an epoch. By default it is the size of the dataset.")
        .min(1)
        .max(1e9);
  }
};

struct BalancedOptions : EpochLength {
  std::string target = "target";

  static void describe(trainer::Args<BalancedOptions>& args) {
    args.field("target", &BalancedOptions::target,
               "The name of the sample's tensor that holds its class.");
    EpochLength::describe(args);
  }
};

/// Each class fills the same share of an epoch, and repeats a sample only once all have come.
class Balanced : public trainer::Sampler {
 public:
  Balanced(const BalancedOptions& options, const trainer::Context& context)
      : size_(options.samples.value_or(context.train_dataset()->size())) {
    for (auto& [label, samples] :
         common::samples_by_class(*context.train_dataset(), options.target)) {
      if (label != common::kIgnoredClass) {
        classes_.push_back(std::move(samples));
      }
    }
    TORCH_CHECK(!classes_.empty(), "no sample has a class");
  }

  int64_t size() const override { return size_; }

  Indices order(int64_t /*epoch*/, Random& random) const override {
    Indices numbers = common::count_up(std::ssize(classes_));
    common::shuffle(numbers, random);
    Indices chosen;
    for (int64_t done = 0; const int64_t number : numbers) {
      const int64_t end = size_ * ++done / std::ssize(classes_);
      for (Indices samples = classes_.begin()[number]; std::ssize(chosen) < end;) {
        common::shuffle(samples, random);
        chosen.insert(chosen.end(), samples.begin(),
                      samples.begin() + std::min(std::ssize(samples), end - std::ssize(chosen)));
      }
    }
    common::shuffle(chosen, random);
    return chosen;
  }

 private:
  int64_t size_;
  std::vector<Indices> classes_;
};

struct WeightedOptions : EpochLength {
  std::string by = "weight";
  std::vector<double> class_weights;
  std::string target = "target";
  bool replacement = true;

  static void describe(trainer::Args<WeightedOptions>& args) {
    using O = WeightedOptions;
    args.field("by", &O::by, "The name of the sample's tensor that holds its weight.");
    args.field("class_weights", &O::class_weights,
               "A weight for each class. If they are given, each sample has that of its class.")
        .min(0);
    args.field("target", &O::target,
               "The name of the sample's tensor that holds its class, for class_weights.");
    args.field("replacement", &O::replacement, "Whether a sample can be drawn twice in an epoch.");
    EpochLength::describe(args);
  }
};

class Weighted : public trainer::Sampler {
 public:
  Weighted(const WeightedOptions& options, const trainer::Context& context)
      : size_(options.samples.value_or(context.train_dataset()->size())),
        replacement_(options.replacement),
        weights_(weights_of(options, *context.train_dataset())) {
    for (int64_t index = 0; const double weight : weights_) {
      TORCH_CHECK(std::isfinite(weight) && weight >= 0, "sample ", index, " has the weight ",
                  weight, "; a weight must be finite, and at least 0");
      ++index;
    }
    const int64_t possible = std::ssize(weights_) - std::ranges::count(weights_, 0.0);
    TORCH_CHECK(possible > 0, "every sample has the weight 0");
    TORCH_CHECK(replacement_ || size_ <= possible, "without replacement it cannot draw ", size_,
                " samples, since only ", possible, " have a weight above 0; lower args.samples");
  }

  int64_t size() const override { return size_; }

  Indices order(int64_t /*epoch*/, Random& random) const override {
    return replacement_ ? with_replacement(random) : without_replacement(random);
  }

 private:
  static std::vector<double> weights_of(const WeightedOptions& options,
                                        const trainer::Dataset& dataset) {
    if (options.class_weights.empty()) {
      const at::Tensor column = common::column_of(dataset, options.by, /*unreadable=*/0);
      return {column.const_data_ptr<double>(), column.const_data_ptr<double>() + column.numel()};
    }
    std::vector<double> weights(static_cast<std::size_t>(dataset.size()));
    for (const auto& [label, samples] : common::samples_by_class(dataset, options.target)) {
      TORCH_CHECK(label == common::kIgnoredClass ||
                      (label >= 0 && label < std::ssize(options.class_weights)),
                  "class_weights has ", options.class_weights.size(), " weights, and sample ",
                  samples.front(), " has the class ", label);
      for (const int64_t index : samples) {
        weights.begin()[index] = label < 0 ? 0 : options.class_weights.begin()[label];
      }
    }
    return weights;
  }

  Indices with_replacement(Random& random) const {
    std::vector<double> ends(weights_.size());
    std::partial_sum(weights_.begin(), weights_.end(), ends.begin());
    Indices chosen(static_cast<std::size_t>(size_));
    for (int64_t& index : chosen) {
      // The point is above 0, so a sample without weight is never the first to reach it.
      index = std::ranges::lower_bound(ends, (1 - random.uniform()) * ends.back()) - ends.begin();
    }
    return chosen;
  }

  /// Each sample waits for a time that is exponential at the rate of its weight.
  Indices without_replacement(Random& random) const {
    std::vector<std::pair<double, int64_t>> times;
    for (int64_t index = 0; const double weight : weights_) {
      if (weight > 0) {
        times.emplace_back(-std::log1p(-random.uniform()) / weight, index);
      }
      ++index;
    }
    std::ranges::sort(times);
    Indices chosen(static_cast<std::size_t>(size_));
    std::transform(times.begin(), times.begin() + size_, chosen.begin(),
                   [](const auto& time) { return time.second; });
    // The heavy samples would otherwise open each epoch.
    common::shuffle(chosen, random);
    return chosen;
  }

  int64_t size_;
  bool replacement_;
  std::vector<double> weights_;
};

struct ByLengthOptions {
  std::string by = "input";
  int64_t dim = -1;
  int64_t pool = 2048;

  static void describe(trainer::Args<ByLengthOptions>& args) {
    using O = ByLengthOptions;
    args.field("by", &O::by,
               "The name of the sample's tensor whose length counts. If that is a single number, "
               "it is taken for the length.");
    args.field("dim", &O::dim,
               "The dimension of that tensor which is its length. -1 is the last one.");
    args.field("pool", &O::pool,
               "The number of random samples that are sorted together. About 50 global batches "
               "are usual. More give less padding, and a less random order.")
        .min(1)
        .max(1e9);
  }
};

/// The pools are sorted down and up in turn, so neighbours are alike wherever a batch is cut. The
/// order thus needs no batch size, and a resume may change that.
class ByLength : public trainer::Sampler {
 public:
  ByLength(const ByLengthOptions& options, const trainer::Context& context)
      : pool_(options.pool),
        lengths_(common::column_of(*context.train_dataset(), options.by, /*unreadable=*/0,
                                   [&](const at::Tensor& tensor) {
                                     return static_cast<double>(tensor.size(options.dim));
                                   })) {
    TORCH_CHECK(lengths_.isfinite().all().item<bool>(), "a sample's length is not a number");
  }

  int64_t size() const override { return lengths_.numel(); }

  Indices order(int64_t /*epoch*/, Random& random) const override {
    Indices indices = common::count_up(size());
    common::shuffle(indices, random);
    const auto* length = lengths_.const_data_ptr<double>();
    // The longest come first, so a batch that does not fit into memory shows at once.
    double sign = -1;
    for (int64_t start = 0; start < size(); start += pool_, sign = -sign) {
      std::ranges::stable_sort(indices.begin() + start,
                               indices.begin() + std::min(start + pool_, size()), {},
                               [&](int64_t index) { return sign * length[index]; });
    }
    return indices;
  }

 private:
  int64_t pool_;
  at::Tensor lengths_;
};

}  // namespace

void add_samplers(trainer::Registry& registry) {
  registry.add<Balanced, BalancedOptions>("Balanced", "Draws every class equally often.");
  registry.add<Weighted, WeightedOptions>("Weighted",
                                          "Draws samples in proportion to their weights.");
  registry.add<ByLength, ByLengthOptions>("ByLength",
                                          "Puts samples of similar length into one batch.");
}

}  // namespace standard
