#pragma once

#include <torch/torch.h>
#include <trainer/plugin.h>

namespace common {

/// A dataset that is made of others, and has the opt-in interfaces that they have. Where it has
/// several, the first collates, and stands for all in an export.
class Wrapper : public trainer::Dataset,
                public trainer::WrapsDatasets,
                public trainer::HasClasses,
                public trainer::HasFingerprint,
                public trainer::SkipsFiles,
                public trainer::Collates,
                public trainer::Preprocesses {
 public:
  using Batch = trainer::Batch;

  explicit Wrapper(std::vector<Dataset*> parts) : parts_(std::move(parts)) {}

  std::vector<const Dataset*> wrapped() const override { return {parts_.begin(), parts_.end()}; }

  bool mixes_samples() const override {
    return std::ranges::any_of(all<WrapsDatasets>(), &WrapsDatasets::mixes_samples);
  }

  int64_t num_classes() const override {
    int64_t count = 0;
    for (const auto* part : all<HasClasses>()) {
      count = std::max(count, part->num_classes());
    }
    return count;
  }

  /// A part may lack the last classes, since that moves none of the others.
  std::vector<std::string> class_names() const override {
    std::vector<std::string> names;
    for (const auto* part : all<HasClasses>()) {
      const std::vector<std::string> own = part->class_names();
      const auto [ours, theirs] = std::ranges::mismatch(names, own);
      TORCH_CHECK(ours == names.end() || theirs == own.end(), "class ", ours - names.begin(),
                  " is \"", *ours, "\" in one of its datasets, and \"", *theirs,
                  "\" in another\ngive them all the same list of classes");
      names.insert(names.end(), theirs, own.end());
    }
    return names;
  }

  std::string fingerprint() const override {
    std::string text;
    for (const auto* part : all<HasFingerprint>()) {
      text += (text.empty() ? "" : ";") + part->fingerprint();
    }
    return text;
  }

  std::vector<Count> skipped_files() const override {
    std::vector<Count> counts;
    for (const auto* part : all<SkipsFiles>()) {
      std::ranges::copy(part->skipped_files(), std::back_inserter(counts));
    }
    return counts;
  }

  Batch collate(std::span<const Batch> samples) const override {
    const auto parts = all<Collates>();
    return parts.empty() ? Batch() : parts.front()->collate(samples);
  }

  /// For a wrapper that has the indices of its only part.
  std::string fit(std::span<const int64_t> indices, const std::string& earlier) const override {
    const auto parts = all<Preprocesses>();
    return parts.empty() ? earlier : parts.front()->fit(indices, earlier);
  }

  void set_preprocessing(const std::string& fitted) override {
    const auto parts = all<Preprocesses>();
    TORCH_CHECK(fitted.empty() || parts.size() == parts_.size(),
                "one of its datasets cannot apply the training set's scaling and categories");
    for (auto* part : parts) {
      part->set_preprocessing(fitted);
    }
  }

  Batch preprocess(Batch raw) const override {
    const auto parts = all<Preprocesses>();
    return parts.empty() ? raw : parts.front()->preprocess(raw);
  }

  Batch restore(Batch preprocessed) const override {
    const auto parts = all<Preprocesses>();
    return parts.empty() ? preprocessed : parts.front()->restore(preprocessed);
  }

 protected:
  const std::vector<Dataset*>& parts() const { return parts_; }

 private:
  template <class Interface>
  std::vector<Interface*> all() const {
    std::vector<Interface*> found;
    for (Dataset* part : parts_) {
      if (auto* with_interface = dynamic_cast<Interface*>(part)) {
        found.push_back(with_interface);
      }
    }
    return found;
  }

  std::vector<Dataset*> parts_;
};

/// The dataset's own order for an epoch, or none.
inline std::vector<int64_t> own_order(const trainer::Dataset& dataset, trainer::Random& random) {
  const auto* shuffler = dynamic_cast<const trainer::ShufflesItself*>(&dataset);
  return shuffler == nullptr ? std::vector<int64_t>() : shuffler->shuffled(random);
}

}  // namespace common
