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

}  // namespace trainer
