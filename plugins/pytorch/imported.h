#pragma once

#include <ATen/core/Tensor.h>
#include <trainer/model.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace pytorch {

using Warn = std::function<void(const std::string& message)>;
using Convolution = trainer::HasConvolutions::Convolution;

struct Weight {
  enum class Role : std::uint8_t {
    kParameter,
    kBuffer,
    kTransientBuffer,  ///< registered with persistent=False, and so not in the state_dict()
    kConstant,
  };

  /// As in Python. A tied weight is there under each of its names, with one tensor.
  std::string name;
  at::Tensor value;
  Role role;
  /// Whether a forward pass in training may change it.
  bool may_change = false;
};

/// A module that was written in Python, from either kind of file.
class Imported {
 public:
  struct Source {
    std::filesystem::path file;
    std::optional<std::filesystem::path> eval_file;
    at::Device device;
    Warn warn;
  };

  /// Refuses a file that cannot be used, with a message that starts with its name.
  static std::unique_ptr<Imported> open(const Source& source);

  virtual ~Imported() = default;

  /// Takes and gives tensors in Python's order, with lists, tuples and dicts flattened. Evaluation
  /// changes no buffer. An input may be undefined, and the results that need it then are too.
  virtual std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs, bool training) = 0;
  /// For a module whose only result comes from a linear layer, this is that layer's input, weight
  /// and perhaps bias, in training mode. For any other module it runs nothing, and is empty.
  virtual std::vector<at::Tensor> run_to_output_layer(const std::vector<at::Tensor>& /*inputs*/) {
    return {};
  }

  std::vector<Weight> weights;
  /// What Python calls the inputs, and how many of the last ones have a default.
  std::vector<std::string> input_names;
  std::size_t optional_inputs = 0;
  /// It is empty unless channels-last weights are safe for all that the module does.
  std::vector<Convolution> convolutions;
  /// It changes with the module's operations, and not with its weights or its source's path.
  int64_t fingerprint = 0;
  /// Whether evaluation mode had to be made from the graph of training.
  bool has_one_mode = false;
};

}  // namespace pytorch
