#pragma once

#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

/// A text that differs for tensors that differ in any name, type, shape or bit. Tensors on a GPU
/// are hashed there, and are not copied to the host.
std::string fingerprint(const TensorMap& tensors);

}  // namespace trainer::core
