#pragma once

// trainer/plugin.h leaves this header out, since a plugin may have a Transform of its own.

#include <trainer/batch.h>
#include <trainer/component.h>
#include <trainer/random.h>

namespace trainer {

/// A step that a dataset applies to one sample, such as a decoder or an augmentation. The dataset
/// takes it as a Nested argument. A decoder gets a file's content as a 1-D tensor of bytes.
/// Several loader threads call it at once.
class TRAINER_API Transform : public Component {
 public:
  static constexpr Kind kKind = Kind::kTransform;
  ~Transform() override;

  /// Take all randomness from `random`, and do not write into the sample's tensors. An exception
  /// means that this sample is bad, and a SetupError that the config is.
  virtual Batch apply(Batch sample, Random& random) const = 0;
  /// For --predict. By default it calls `apply`, so an augmentation must override it.
  virtual Batch apply_without_augmentation(Batch sample) const;
};

}  // namespace trainer
