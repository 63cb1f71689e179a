#pragma once

#include <cstdint>
#include <vector>

#include "core/train/session.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// A size for each free dimension: the batch size, and then those of --free-dims.
using Sizes = std::vector<std::int64_t>;

/// Inputs of any size for a model, made from what the trainer gives it in a validation batch.
/// If the dataset Preprocesses, they are raw values.
class Examples {
 public:
  Examples(Session& session, NamedModel& model, std::vector<std::int64_t> free_dims);

  /// The sizes of the data itself.
  Sizes sizes() const;
  /// New tensors, from the sample `first` on. Where the data is too short, it repeats.
  Batch make(const Sizes& sizes, std::int64_t first) const;
  /// What the model gets for the result of `make`.
  Batch preprocess(const Batch& raw) const;
  /// The tensor's shape, with a name such as "batch" in place of each size that is free.
  Json shape_of(const std::string& name) const;

 private:
  /// Whether this dimension of the tensor goes with that of the first tensor.
  bool follows(const at::Tensor& tensor, std::int64_t dimension) const;

  const Preprocesses* preprocessor_;
  Batch batch_;
  at::Tensor lead_;
  std::vector<std::int64_t> free_dims_;
};

}  // namespace trainer::cli
