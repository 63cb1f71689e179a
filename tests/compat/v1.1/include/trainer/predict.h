#pragma once

#include <trainer/batch.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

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

  /// The names of columns, each with its value.
  using Row = std::vector<std::pair<std::string, std::variant<std::int64_t, double, std::string>>>;
  /// Adds a row to predictions.csv, the one table for all inputs. The host puts the input's name
  /// first, in the column "file". All rows must have the same columns.
  void add_row(const Row& row);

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
