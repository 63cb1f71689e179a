#pragma once

#include <trainer/batch.h>
#include <trainer/component.h>
#include <trainer/random.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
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
/// the samples of one input file without augmentation, or null for a file of another type. It can
/// take a `const Context&` as its last parameter, with which it can make nested components.
/// In a dataset without options, both leave the options out.
class TRAINER_API Dataset : public Component {
 public:
  static constexpr Kind kKind = Kind::kDataset;
  ~Dataset() override;

  virtual std::int64_t size() const = 0;
  /// One sample, without a batch dimension. Take all randomness from `random`: it depends only on
  /// the seed, the epoch and the index, or under a Sampler the sample's place in the epoch.
  /// LibTorch's global generator belongs to the model.
  virtual Batch get(std::int64_t index, Random& random) const = 0;
};

/// Opt-in for datasets: serve a whole batch at once, which is much faster for data in memory.
/// The result must equal that of stacking `get(indices[i], randoms[i])`. After an empty batch, with
/// `randoms` unused, the host calls `get` instead.
class TRAINER_API ServesBatches {
 public:
  virtual ~ServesBatches();
  virtual Batch get_batch(std::span<const std::int64_t> indices,
                          std::span<Random> randoms) const = 0;
};

/// Opt-in for datasets: join samples in another way than by stacking, such as with padding.
/// After an empty batch, the host stacks them.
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

/// Opt-in for datasets that know one number of every sample, such as its class, without reading
/// the samples. Samplers and stratified splits otherwise call `get` for each one.
class TRAINER_API ServesColumns {
 public:
  virtual ~ServesColumns();
  /// The tensor `name` of all samples, of the shape [size], or an undefined tensor.
  virtual at::Tensor column(std::string_view name) const = 0;
};

/// Opt-in for datasets that are slow to read in a wholly random order, such as tar files. The host
/// asks for each epoch, if the dataloader shuffles and there is no sampler.
class TRAINER_API ShufflesItself {
 public:
  virtual ~ShufflesItself();
  /// Each index once, in an order that only `random` decides; or none, to leave it to the host.
  virtual std::vector<std::int64_t> shuffled(Random& random) const = 0;
};

/// Opt-in for datasets that are made of other datasets.
class TRAINER_API WrapsDatasets {
 public:
  virtual ~WrapsDatasets();
  virtual std::vector<const Dataset*> wrapped() const = 0;
  /// Whether a sample can hold parts of other samples, as with mixup, here or in a wrapped dataset.
  /// Such a dataset cannot be split into a training and a validation set.
  virtual bool mixes_samples() const = 0;
};

/// Opt-in for datasets that prepare their samples with statistics of the training set, such as the
/// means of a table's columns. The host has the training set `fit` them, saves them with the
/// weights, and gives them to every dataset before it asks for a sample or for the classes.
/// A dataset that wraps others must pass these calls on.
class TRAINER_API Preprocesses {
 public:
  virtual ~Preprocesses();
  /// The statistics of these samples as JSON, merged with the `earlier` ones of other training
  /// data. An empty text stands for none.
  virtual std::string fit(std::span<const std::int64_t> indices,
                          const std::string& earlier) const = 0;
  /// Called once. The text is empty if the weights came without one.
  virtual void set_preprocessing(const std::string& fitted) = 0;
  /// Does to a batch of raw values what the dataset does, in tensor operations that --export
  /// records in front of the model.
  virtual Batch preprocess(Batch raw) const = 0;
  /// Raw values that would give this batch, which --export takes as its example.
  virtual Batch restore(Batch preprocessed) const = 0;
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
