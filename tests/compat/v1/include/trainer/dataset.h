#pragma once

#include <trainer/batch.h>
#include <trainer/component.h>
#include <trainer/random.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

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

}  // namespace trainer
