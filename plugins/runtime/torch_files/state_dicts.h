#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plugins/runtime/torch_files/pickle.h"
#include "sdk/host/weights_format.h"

namespace trainer::torch_files {

using host::StateDict;
using host::TensorMap;

constexpr int kMaxDictDepth = 32;
constexpr std::size_t kMaxNameBytes = std::size_t{64} << 20U;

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

}  // namespace trainer::torch_files
