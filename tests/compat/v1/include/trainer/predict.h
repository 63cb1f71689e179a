#pragma once

#include <trainer/batch.h>

#include <filesystem>
#include <functional>
#include <string_view>

namespace trainer {

namespace detail {
class PredictionHost;
}

/// One input file of --predict. Models are in evaluation mode, under autocast, with gradients off.
class TRAINER_API Prediction {
 public:
  explicit Prediction(detail::PredictionHost& host) : host_(&host) {}

  const std::filesystem::path& input() const;
  /// Where to write a result with this extension, such as ".wav". Once `predict` has returned, the
  /// host moves it into the output folder, under the input's stem.
  std::filesystem::path output(std::string_view extension);
  /// Reads the input the way the config's dataset would, or as a .safetensors file of batched
  /// tensors. Returns false, having done nothing, if it is neither.
  bool for_each_batch(const std::function<void(const Batch&)>& use);

 private:
  detail::PredictionHost* host_;
};

/// Opt-in for trainers: serve --predict. To pass over a file of another type, ask for no output.
class TRAINER_API Predicts {
 public:
  virtual ~Predicts();
  virtual void predict(Prediction& prediction) = 0;
};

}  // namespace trainer
