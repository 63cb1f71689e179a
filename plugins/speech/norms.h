#pragma once

#include <ATen/core/Tensor.h>
#include <trainer/args.h>

#include <string>

namespace speech {

/// One of the normalisations that `describe_norm` allows, for one signal. A causal one remembers
/// the frames that it has seen, so it can be given the signal in pieces.
class Norm {
 public:
  explicit Norm(std::string type) : type_(std::move(type)) {}

  /// Whether a frame's result depends on no later frame.
  bool is_causal() const { return !type_.starts_with("offline"); }
  /// Normalises [B, C, F, T], in fp32.
  at::Tensor operator()(const at::Tensor& input);

 private:
  at::Tensor means_so_far(const at::Tensor& frames);
  at::Tensor fading_means(const at::Tensor& frames);

  std::string type_;
  int64_t frames_seen_ = 0;
  /// The running sums, or the fading mean. They are doubles, which hours of frames do not wear out.
  at::Tensor carried_;
};

template <class Options>
void describe_norm(trainer::Args<Options>& args) {
  args.field("norm_type", &Options::norm_type,
             "How the model's input is normalised. The offline norms need the whole recording, and "
             "with the others the model can enhance a stream.")
      .choices({"offline_laplace_norm", "offline_gaussian_norm", "cumulative_laplace_norm",
                "cumulative_layer_norm", "forgetting_norm"});
}

}  // namespace speech
