#pragma once

// Opt-in interfaces for models that start from published weights, and for adapters such as LoRA.

#include <trainer/model.h>

#include <filesystem>

namespace trainer {

/// Opt-in for a model that loads its own weights when it is made. It then needs no -P, and --export
/// can write it as a folder for transformers' from_pretrained.
class TRAINER_API Pretrained {
 public:
  virtual ~Pretrained();
  /// The folder that the model was read from.
  virtual std::filesystem::path source() const = 0;
  /// Writes config.json and all else but the weights, which the host adds as model.safetensors.
  virtual void write_config(const std::filesystem::path& folder) const = 0;
};

/// Opt-in for a model whose first weights may be trained ones, as in a file that holds the model.
/// Freezing them then gives no warning that they are untrained.
class TRAINER_API MayBeTrained {
 public:
  virtual ~MayBeTrained();
};

/// Opt-in for a model that trains a few added parameters in place of another model's. It registers
/// the other model's tensors under their own names. Its frozen parameters are saved once for a run,
/// and not with each checkpoint.
class TRAINER_API AdaptsModel {
 public:
  virtual ~AdaptsModel();
  virtual Model& base() const = 0;
  /// The added parameters, which a file of starting weights may lack.
  virtual NamedTensors adapters() const = 0;
  /// Adds the adapters into the base's weights, after which the model cannot be trained.
  virtual void merge() = 0;
  /// Writes PEFT's adapter_config.json, and returns the tensors of adapter_model.safetensors.
  virtual NamedTensors write_adapter(const std::filesystem::path& folder) const = 0;
};

/// Opt-in for a linear layer whose `weight` is [inputs, outputs], as in GPT-2.
class TRAINER_API HasTransposedWeight {
 public:
  virtual ~HasTransposedWeight();
};

}  // namespace trainer
