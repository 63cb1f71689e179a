#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/checkpoint/pickle.h"
#include "core/checkpoint/tensors.h"

namespace trainer::core {

constexpr int kMaxDictDepth = 32;
constexpr std::size_t kMaxNameBytes = std::size_t{64} << 20U;

/// A dict of a weights file, with the tensors of the dicts inside it under dotted names.
struct StateDict {
  /// The keys that lead to it, such as "model"; empty for the outermost.
  std::string path;
  TensorMap tensors;
};

/// What torch.save pickles in place of a block of memory.
struct StorageId {
  std::string key;
  at::ScalarType type;
};

/// Throws an Error if `persistent` does not stand for a storage.
StorageId storage_id(const PyObject& persistent);

/// Every dict under `root` that has tensors. `storage` gives a key's bytes, as a tensor.
std::vector<StateDict> find_state_dicts(
    const PyObject& root, const std::function<at::Tensor(const std::string&)>& storage);

}  // namespace trainer::core
