#include "../common/columns.h"
#include "../common/files.h"
#include "../common/fingerprint.h"
#include "../common/ignored_class.h"
#include "../common/shuffle.h"
#include "../common/wrapper.h"
#include "components.h"
#include "input_fingerprint.h"
#include "run_shuffle.h"
#include "whole_batches.h"

namespace data {
namespace {

using trainer::Random;

struct SplitOptions {
  trainer::Nested<trainer::Dataset> dataset;
  std::string part = "auto";
  double share = 0.2;
  std::optional<int64_t> folds;
  int64_t fold = 0;
  bool stratify = false;
  int64_t seed = 0;

  static void describe(trainer::Args<SplitOptions>& args) {
    using O = SplitOptions;
    args.field("dataset", &O::dataset, "The dataset that is split in two.");
    args.field("part", &O::part,
               "The side that this dataset gives. With auto, it is the training side under "
               "[train_dataset], and elsewhere the samples that are held out.")
        .choices({"auto", "train", "validation"});
    args.field("share", &O::share,
               "The share of the samples that is held out for validation, unless folds is set.")
        .above(0)
        .below(1);
    args.field("folds", &O::folds,
               "For cross-validation, the number of equal parts, of which one is held out.")
        .min(2);
    args.field("fold", &O::fold, "The part that is held out, counted from 0, if folds is set.")
        .min(0);
    args.field("stratify", &O::stratify, "Hold out the same share of every class.");
    args.field("seed", &O::seed,
               "Decides which samples are held out. It is apart from meta.seed, so that runs with "
               "other seeds are scored on the same samples.");
  }
};

/// Whether each sample is held out. The samples are lined up class by class, each class in a random
/// order, and picked at even intervals.
std::vector<bool> choose_held_out(const trainer::Dataset& dataset, const SplitOptions& options) {
  std::vector<Indices> groups;
  if (options.stratify) {
    for (auto& entry : common::samples_by_class(dataset, "target")) {
      groups.push_back(std::move(entry.second));
    }
    // The two sides may not number the classes alike yet.
    std::ranges::sort(groups, {}, [](const Indices& group) { return group.front(); });
  } else {
    groups.push_back(common::count_up(dataset.size()));
  }
  const auto picked_of = [&](int64_t count) {
    return std::llround(static_cast<double>(count) * options.share);
  };
  Random random{static_cast<uint64_t>(options.seed)};
  std::vector<bool> held_out(static_cast<std::size_t>(dataset.size()));
  for (int64_t place = 0; Indices& group : groups) {
    common::shuffle(group, random);
    for (const int64_t index : group) {
      held_out.begin()[index] = options.folds ? place % *options.folds == options.fold
                                              : picked_of(place + 1) > picked_of(place);
      ++place;
    }
  }
  return held_out;
}

/// Empty if the dataset has no fingerprint.
std::string identity_of(const trainer::Dataset& dataset) {
  const auto* data = dynamic_cast<const trainer::HasFingerprint*>(&dataset);
  const std::string text = data == nullptr ? "" : InputFingerprint::of_inputs(data->fingerprint());
  return text.empty() ? "" : c10::str(dataset.size(), " ", text);
}

bool has_ignored_target(const trainer::Batch& sample) {
  return sample.contains("target") && sample["target"].scalar_type() == at::kLong &&
         sample["target"].eq(common::kIgnoredClass).all().item<bool>();
}

class Split : public common::Wrapper,
              public trainer::ServesBatches,
              public trainer::ServesColumns,
              public trainer::ShufflesItself {
 public:
  Split(const SplitOptions& options, const trainer::Context& context)
      : Wrapper({&context.create(options.dataset)}),
        context_(context),
        is_held_out_(options.part == "auto" ? !context.table().starts_with("train_dataset")
                                            : options.part == "validation") {
    TORCH_CHECK(options.fold < options.folds.value_or(1), "fold is ", options.fold,
                ", and must be less than folds", options.folds ? "" : ", which is not set");
    TORCH_CHECK(!Wrapper::mixes_samples(),
                "its dataset mixes samples with each other, so those that are held out would be "
                "trained on\nput the dataset that mixes, such as std.Mixup, around the data.Split");
    for (int64_t index = 0; const bool is_held_out : choose_held_out(whole(), options)) {
      if (is_held_out == is_held_out_) {
        indices_.push_back(index);
      }
      ++index;
    }
    TORCH_CHECK(!indices_.empty(), "none of the ", whole().size(), " samples is ",
                is_held_out_ ? "held out" : "left for training", "; change share or folds");
  }

  static std::shared_ptr<Dataset> open(const SplitOptions& options,
                                       const std::filesystem::path& file,
                                       const trainer::Context& context) {
    return context.open(options.dataset, file);
  }

  int64_t size() const override { return std::ssize(indices_); }

  Batch get(int64_t index, Random& random) const override {
    Batch sample = whole().get(indices_.begin()[index], random);
    if (sample.is_skipped() && !is_held_out_ && !has_ignored_target(sample)) {
      return stand_in(random);
    }
    return sample;
  }

  Batch get_batch(std::span<const int64_t> indices, std::span<Random> randoms) const override {
    return batch_of(whole(), in_whole(indices), randoms);
  }

  at::Tensor column(std::string_view name) const override {
    const at::Tensor all = common::served_column(whole(), name);
    return all.defined() ? all.index_select(0, as_tensor(indices_)) : all;
  }

  Indices shuffled(Random& random) const override {
    Indices order;
    for (const int64_t index : common::own_order(whole(), random)) {
      if (const auto found = std::ranges::equal_range(indices_, index); !found.empty()) {
        order.push_back(found.begin() - indices_.begin());
      }
    }
    return order;
  }

  std::string fingerprint() const override {
    return common::Fingerprint()
        .add(Wrapper::fingerprint())
        .add(indices_.data(), indices_.size() * sizeof(int64_t))
        .text();
  }

  std::string fit(std::span<const int64_t> indices, const std::string& earlier) const override {
    return Wrapper::fit(in_whole(indices), earlier);
  }

  /// From here on, both sides can give their fingerprints.
  void set_preprocessing(const std::string& fitted) override {
    Wrapper::set_preprocessing(fitted);
    if (!is_held_out_ && context_.table() == "validation_dataset") {
      common::warn_once(context_,
                        "part is \"train\", so validation scores samples that are trained on");
    }
    if (is_held_out_ && !context_.table().starts_with("train_dataset") &&
        context_.train_dataset() != nullptr) {
      const std::string identity = identity_of(whole());
      const int64_t shared =
          identity.empty() ? 0 : shared_with(*context_.train_dataset(), identity);
      TORCH_CHECK(shared == 0, shared, " of its ", size(),
                  " samples are also trained on\ngive [train_dataset] a data.Split with the same "
                  "share, folds, fold, stratify and seed");
    }
  }

 private:
  const Dataset& whole() const { return *parts().front(); }

  /// The dataset's own stand-in for a bad sample could be one that is held out.
  Batch stand_in(Random& random) const {
    constexpr int kTries = 100;
    for (int tried = 0; tried < kTries; ++tried) {
      Batch sample = whole().get(indices_.begin()[random.integer_inclusive(0, size() - 1)], random);
      if (!sample.is_skipped()) {
        sample.mark_skipped();
        return sample;
      }
    }
    throw std::runtime_error(c10::str("it cannot be read, nor could ", kTries, " other samples"));
  }

  Indices in_whole(std::span<const int64_t> indices) const {
    Indices mapped(indices.size());
    std::ranges::transform(indices, mapped.begin(),
                           [&](int64_t index) { return indices_.begin()[index]; });
    return mapped;
  }

  /// How many of this side's samples `other` has, where `identity` is that of the whole dataset.
  int64_t shared_with(const Dataset& other, const std::string& identity) const {
    if (const auto* split = dynamic_cast<const Split*>(&other);
        split != nullptr && identity_of(split->whole()) == identity) {
      return std::ranges::count_if(indices_, [&](int64_t index) {
        return std::ranges::binary_search(split->indices_, index);
      });
    }
    int64_t shared = other.size() == whole().size() && identity_of(other) == identity ? size() : 0;
    if (const auto* wrapper = dynamic_cast<const WrapsDatasets*>(&other)) {
      for (const Dataset* part : wrapper->wrapped()) {
        shared = std::max(shared, shared_with(*part, identity));
      }
    }
    return shared;
  }

  trainer::Context context_;
  bool is_held_out_;
  /// In ascending order.
  Indices indices_;
};

}  // namespace

void add_split(trainer::Registry& registry) {
  registry.add<Split, SplitOptions>(
      "Split", "The training side or the held-out side of a dataset, by a share or a fold.");
}

}  // namespace data
