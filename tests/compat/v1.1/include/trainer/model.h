#pragma once

#include <torch/nn/module.h>
#include <trainer/batch.h>
#include <trainer/component.h>

namespace trainer {

/// A torch::nn::Module from a batch to named tensors. The host moves it to the device, makes its
/// weights equal on all ranks, and saves its parameters and buffers under their registered names.
class TRAINER_API Model : public Component, public torch::nn::Module {
 public:
  static constexpr Kind kKind = Kind::kModel;
  ~Model() override;

  virtual Batch forward(const Batch& batch) = 0;
};

/// Opt-in for models whose 2-D convolutions are not torch::nn::Conv2d modules, which the host finds
/// by itself. With `meta.channels_last`, it gives these weights that layout too.
class TRAINER_API HasConvolutions {
 public:
  struct Convolution {
    /// One of the model's parameters.
    at::Tensor weight;
    /// The larger of the two strides.
    std::int64_t stride = 1;
    bool is_transposed = false;
  };

  virtual ~HasConvolutions();
  virtual std::vector<Convolution> convolutions() const = 0;
};

}  // namespace trainer
