// BatchNorm in training, on channels-last images.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;
using Results = std::tuple<Tensor, Tensor, Tensor>;

/// The memory is read as lines of several pixels, so that few channels still fill the vectors.
constexpr int64_t kShortestLine = 256;
/// Sums are in float over a block of lines, and in double over the blocks.
constexpr int64_t kLinesInBlock = 128;

TRAINER_VECTORIZED void add_line_moments(const float* left, const float* left_centre,
                                         const float* right, const float* right_centre, float* sums,
                                         float* products, int64_t count) {
#pragma omp simd
  for (int64_t at = 0; at < count; ++at) {
    const float centred = left[at] - left_centre[at];
    sums[at] += centred;
    products[at] += centred * (right[at] - right_centre[at]);
  }
}

TRAINER_VECTORIZED void combine_line(const float* input, const float* centre, const float* scale,
                                     const float* other, const float* other_scale,
                                     const float* shift, float* output, int64_t count) {
#pragma omp simd
  for (int64_t at = 0; at < count; ++at) {
    output[at] = ((input[at] - centre[at]) * scale[at]) + (other[at] * other_scale[at]) + shift[at];
  }
}

/// The two passes over images of one shape. All other tensors have a value for each channel.
class Passes {
 public:
  explicit Passes(const Tensor& images)
      : size_(images.numel()),
        channels_(images.size(1)),
        line_(at::divup(kShortestLine, channels_) * channels_) {}

  double pixels() const { return static_cast<double>(size_) / static_cast<double>(channels_); }
  Tensor zeros() const { return at::zeros({channels_}, at::kFloat); }

  /// The sums of (left - left_centre), and of that times (right - right_centre), in double.
  std::pair<Tensor, Tensor> moments(const Tensor& left, const Tensor& left_centre,
                                    const Tensor& right, const Tensor& right_centre) const {
    const Tensor centres = as_lines({left_centre, right_centre});
    const int64_t block = kLinesInBlock * line_;
    const Tensor partial = at::empty({at::divup(size_, block), 2, line_}, at::kFloat);
    at::parallel_for(0, partial.size(0), 1, [&](int64_t first, int64_t end) {
      const auto* centre = centres.const_data_ptr<float>();
      const auto* lefts = left.const_data_ptr<float>();
      const auto* rights = right.const_data_ptr<float>();
      for (int64_t number = first; number < end; ++number) {
        float* sums = partial.data_ptr<float>() + (number * 2 * line_);
        std::fill_n(sums, 2 * line_, 0);
        for (int64_t at = number * block; at < std::min(size_, (number + 1) * block); at += line_) {
          add_line_moments(lefts + at, centre, rights + at, centre + line_, sums, sums + line_,
                           std::min(line_, size_ - at));
        }
      }
    });
    const Tensor totals = partial.sum(0, false, at::kDouble).view({2, -1, channels_}).sum(1);
    return {totals[0], totals[1]};
  }

  /// (input - centre) * scale + other * other_scale + shift
  Tensor combine(const Tensor& input, const Tensor& centre, const Tensor& scale,
                 const Tensor& other, const Tensor& other_scale, const Tensor& shift) const {
    const Tensor factors = as_lines({centre, scale, other_scale, shift});
    Tensor output = at::empty_like(input);
    at::parallel_for(0, at::divup(size_, line_), kLinesInBlock, [&](int64_t first, int64_t end) {
      const auto* factor = factors.const_data_ptr<float>();
      const auto* inputs = input.const_data_ptr<float>();
      const auto* others = other.const_data_ptr<float>();
      auto* outputs = output.data_ptr<float>();
      for (int64_t at = first * line_; at < end * line_; at += line_) {
        combine_line(inputs + at, factor, factor + line_, others + at, factor + (2 * line_),
                     factor + (3 * line_), outputs + at, std::min(line_, size_ - at));
      }
    });
    return output;
  }

 private:
  Tensor as_lines(at::TensorList by_channel) const {
    return at::stack(by_channel).to(at::kFloat).repeat({1, line_ / channels_});
  }

  int64_t size_;
  int64_t channels_;
  int64_t line_;
};

bool serves_batch_norm(const Tensor& input, bool training,
                       std::initializer_list<MaybeTensor> by_channel) {
  // Below this, the small operations between the passes cost more than the passes save.
  constexpr int64_t kFewestValues = 1 << 16;
  return training && hold_floats(input) && input.dim() == 4 && input.numel() >= kFewestValues &&
         input.is_contiguous(at::MemoryFormat::ChannelsLast) &&
         std::ranges::all_of(by_channel, [&](const MaybeTensor& tensor) {
           return !is_given(tensor) || (hold_floats(tensor.value()) &&
                                        tensor.value().sizes() == at::IntArrayRef{input.size(1)});
         });
}

Results batch_norm(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
                   const MaybeTensor& running_mean, const MaybeTensor& running_variance,
                   bool training, double momentum, double epsilon) {
  if (!serves_batch_norm(input, training, {weight, bias, running_mean, running_variance})) {
    return at::cpu::native_batch_norm(input, weight, bias, running_mean, running_variance, training,
                                      momentum, epsilon);
  }
  const Passes passes(input);
  const Tensor zeros = passes.zeros();
  const double pixels = passes.pixels();
  const Tensor mean = (passes.moments(input, zeros, input, zeros).first / pixels).to(at::kFloat);
  const Tensor squares = passes.moments(input, mean, input, mean).second;
  const Tensor inverse_deviation = (squares / pixels + epsilon).rsqrt().to(at::kFloat);
  if (is_given(running_mean)) {
    running_mean.value().lerp_(mean, momentum);
  }
  if (is_given(running_variance)) {
    running_variance.value().lerp_((squares / (pixels - 1)).to(at::kFloat), momentum);
  }
  const Tensor scale = is_given(weight) ? inverse_deviation * weight.value() : inverse_deviation;
  return {passes.combine(input, mean, scale, input, zeros, is_given(bias) ? bias.value() : zeros),
          mean, inverse_deviation};
}

Results batch_norm_backward(const Tensor& output_gradient, const Tensor& input,
                            const MaybeTensor& weight, const MaybeTensor& running_mean,
                            const MaybeTensor& running_variance, const MaybeTensor& mean,
                            const MaybeTensor& inverse_deviation, bool training, double epsilon,
                            std::array<bool, 3> wanted) {
  if (!serves_batch_norm(input, training, {weight, mean, inverse_deviation}) || !is_given(mean) ||
      !is_given(inverse_deviation) || !hold_floats(output_gradient) ||
      output_gradient.sizes() != input.sizes()) {
    return at::cpu::native_batch_norm_backward(output_gradient, input, weight, running_mean,
                                               running_variance, mean, inverse_deviation, training,
                                               epsilon, wanted);
  }
  const Passes passes(input);
  const Tensor gradient = output_gradient.contiguous(at::MemoryFormat::ChannelsLast);
  const Tensor& inverse = inverse_deviation.value();
  const auto [sums, products] = passes.moments(gradient, passes.zeros(), input, mean.value());
  const Tensor weight_gradient = products * inverse;
  Tensor input_gradient;
  if (wanted[0]) {
    const Tensor scale = is_given(weight) ? inverse * weight.value() : inverse;
    const Tensor share = scale / -passes.pixels();
    input_gradient = passes.combine(input, mean.value(), weight_gradient * inverse * share,
                                    gradient, scale, sums * share);
  }
  return {input_gradient, wanted[1] ? weight_gradient.to(at::kFloat) : Tensor(),
          wanted[2] ? sums.to(at::kFloat) : Tensor()};
}

}  // namespace

void add_batch_norm(torch::Library& library) {
  library.impl("native_batch_norm", TORCH_FN(batch_norm));
  library.impl("native_batch_norm_backward", TORCH_FN(batch_norm_backward));
}

}  // namespace trainer::cpu_kernels
