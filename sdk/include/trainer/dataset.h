#pragma once

#include <trainer/batch.h>
#include <trainer/component.h>
#include <trainer/random.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace trainer {

/// Samples by index. The loader calls the const functions of a dataset and of its opt-in
/// interfaces from several threads at once.
///
/// Work that must happen once, such as filling a cache, goes into an optional, public
/// `static void prepare(const Options&, const Context&)`. Rank 0 runs it before any rank
/// constructs the dataset.
///
/// For --predict, an optional
/// `static std::unique_ptr<Dataset> open(const Options&, const std::filesystem::path& file)` gives
/// the samples of one input file without augmentation, or null for a file of another type.
/// In a dataset without options, both leave that parameter out.
class TRAINER_API Dataset : public Component {
 public:
  static constexpr Kind kKind = Kind::kDataset;
  ~Dataset() override;

  virtual std::int64_t size() const = 0;
  /// One sample, without a batch dimension. Take all randomness from `random`: it depends only on
  /// the seed, the epoch and the index, while LibTorch's global generator belongs to the model.
  virtual Batch get(std::int64_t index, Random& random) const = 0;
};

/// Opt-in for datasets: serve a whole batch at once, which is much faster for data in memory.
/// The result must equal that of stacking `get(indices[i], randoms[i])`.
class TRAINER_API ServesBatches {
 public:
  virtual ~ServesBatches();
  virtual Batch get_batch(std::span<const std::int64_t> indices,
                          std::span<Random> randoms) const = 0;
};

/// Opt-in for datasets: join samples in another way than by stacking, such as with padding.
class TRAINER_API Collates {
 public:
  virtual ~Collates();
  virtual Batch collate(std::span<const Batch> samples) const = 0;
};

/// Opt-in for datasets whose "target" is the number of a class.
class TRAINER_API HasClasses {
 public:
  virtual ~HasClasses();
  /// One more than the highest target of any sample.
  virtual std::int64_t num_classes() const = 0;
  /// The names in the order of their numbers, or none if the classes have only numbers. The host
  /// saves the training set's with the weights, and checks other sets against them. A validation
  /// set should therefore number its classes as Context::class_names does.
  virtual std::vector<std::string> class_names() const = 0;
};

/// Opt-in for datasets: let a resumed run notice that its data has changed.
class TRAINER_API HasFingerprint {
 public:
  virtual ~HasFingerprint();
  /// A short text that changes with the samples, and stays the same when the files are only moved
  /// or copied. Each rank asks once, at the start, so for a large set look at only a part of it.
  virtual std::string fingerprint() const = 0;
};

/// Opt-in for datasets that leave out unreadable files without marking a sample as skipped, such
/// as while they are constructed. The host holds these to the same limit as skipped samples.
class TRAINER_API SkipsFiles {
 public:
  struct Count {
    /// A plural that completes "3 of 100 ...", such as "noise clips".
    std::string what;
    std::int64_t skipped = 0;
    std::int64_t total = 0;
  };

  virtual ~SkipsFiles();
  /// The host asks at the start, and after each epoch and each validation.
  virtual std::vector<Count> skipped_files() const = 0;
};

}  // namespace trainer
