#pragma once

#include <ATen/core/Tensor.h>
#include <trainer/args.h>

#include <string>

namespace speech {

/// Normalises [B, C, F, T] in fp32, by one of the names that `describe_norm` allows.
at::Tensor normalize(const std::string& norm_type, const at::Tensor& input);

template <class Options>
void describe_norm(trainer::Args<Options>& args) {
  args.field("norm_type", &Options::norm_type,
             "How the model's input is normalised. Only the cumulative norm uses no future frames.")
      .choices({"offline_laplace_norm", "offline_gaussian_norm", "cumulative_laplace_norm"});
}

}  // namespace speech
