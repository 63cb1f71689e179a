#pragma once

#include "core/checkpoint/tensor_copies.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// The names whose tensors are not the same bit for bit, or are in only one of the two.
std::vector<std::string> differing_names(const TensorMap& first, const TensorMap& second);

}  // namespace trainer::cli
