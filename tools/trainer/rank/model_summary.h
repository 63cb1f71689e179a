#pragma once

#include <torch/nn/module.h>

#include <string>

#include "tools/common/names.h"

namespace trainer::cli {

/// A table of a model's parts and their parameters, with tied ones counted once.
std::string model_summary(const std::string& title, const torch::nn::Module& model);

}  // namespace trainer::cli
