#include "plugins/runtime/cpu_kernels/channel_sums.h"

#include <ATen/ATen.h>

namespace trainer::cpu_kernels {
namespace {

constexpr int64_t kShortestLine = 256;

struct ChannelMoments {
  std::vector<double> means;
  std::vector<double> squares;
};

/// In one pass. Each sum is of differences from its own first value, so that a mean far above the
/// deviation costs no accuracy.
template <class Value>
ChannelMoments moments_of(const Lines& lines, const Value* values) {
  const std::vector<float> sums = lines.block_sums([=](int64_t index, int64_t, int64_t first) {
    const float difference = load(values[index]) - load(values[first]);
    return Lines::Pair{.first = difference, .second = difference * difference};
  });
  ChannelMoments moments{.means = std::vector<double>(static_cast<std::size_t>(lines.channels)),
                         .squares = moments.means};
  double* means = moments.means.data();
  double* squares = moments.squares.data();
  // Calls `use(channel, count, first value, sum, sum of squares)` for each of those sums.
  const auto for_each_sum = [&](const auto& use) {
    for (int64_t block = 0; block < lines.blocks(); ++block) {
      for (int64_t place = 0; place < lines.length; place += lines.channels) {
        const int64_t first = (block * Lines::kInBlock * lines.length) + place;
        if (first >= lines.size) {
          break;
        }
        const int64_t count =
            std::min(Lines::kInBlock, at::divup(lines.size - first, lines.length));
        const float* own = sums.data() + (block * 2 * lines.length) + place;
        for (int64_t channel = 0; channel < lines.channels; ++channel) {
          use(channel, static_cast<double>(count), load(values[first + channel]), own[channel],
              own[lines.length + channel]);
        }
      }
    }
  };
  const double share = static_cast<double>(lines.channels) / static_cast<double>(lines.size);
  for_each_sum([&](int64_t channel, double count, double first, double sum, double /*square*/) {
    means[channel] += share * ((count * first) + sum);
  });
  for_each_sum([&](int64_t channel, double count, double first, double sum, double square) {
    const double offset = first - means[channel];
    squares[channel] += square + (offset * ((2 * sum) + (count * offset)));
  });
  return moments;
}

float value_or(const MaybeTensor& tensor, int64_t channel, float otherwise) {
  return is_given(tensor) ? tensor.value().const_data_ptr<float>()[channel] : otherwise;
}

void move_towards(const MaybeTensor& running, int64_t channel, double value, double momentum) {
  if (is_given(running)) {
    float& old = running.value().data_ptr<float>()[channel];
    old = static_cast<float>((momentum * value) + ((1 - momentum) * old));
  }
}

}  // namespace

bool fit_channels(const at::Tensor& images, std::initializer_list<MaybeTensor> tensors) {
  return std::ranges::all_of(tensors, [&](const MaybeTensor& tensor) {
    return !is_given(tensor) || (hold_floats(tensor.value()) && tensor.value().is_contiguous() &&
                                 tensor.value().sizes() == at::IntArrayRef{images.size(1)});
  });
}

Lines::Lines(const at::Tensor& images)
    : size(images.numel()),
      channels(images.size(1)),
      length(at::divup(kShortestLine, channels) * channels) {}

std::vector<float> Lines::repeated(const float* by_channel) const {
  std::vector<float> line;
  while (std::ssize(line) < length) {
    line.insert(line.end(), by_channel, by_channel + channels);
  }
  return line;
}

Normalizer::Normalizer(const at::Tensor& images, const MaybeTensor& weight, const MaybeTensor& bias,
                       const MaybeTensor& running_mean, const MaybeTensor& running_variance,
                       double momentum, double epsilon)
    : mean(at::empty({images.size(1)}, at::kFloat)), inverse_deviation(at::empty_like(mean)) {
  const Lines lines(images);
  const ChannelMoments moments = with_type(images.scalar_type(), [&]<class Value>() {
    return moments_of(lines, images.const_data_ptr<Value>());
  });
  const double pixels = static_cast<double>(lines.size) / static_cast<double>(lines.channels);
  for (int64_t channel = 0; channel < lines.channels; ++channel) {
    const double own_mean = moments.means.begin()[channel];
    const double squares = std::max(moments.squares.begin()[channel], 0.0);
    const double deviation = std::sqrt((squares / pixels) + epsilon);
    // As in LibTorch, a constant channel gives its bias even without an epsilon.
    const auto inverse = static_cast<float>(deviation == 0 ? 0 : 1 / deviation);
    mean.data_ptr<float>()[channel] = static_cast<float>(own_mean);
    inverse_deviation.data_ptr<float>()[channel] = inverse;
    scale.push_back(inverse * value_or(weight, channel, 1));
    shift.push_back(value_or(bias, channel, 0));
    move_towards(running_mean, channel, own_mean, momentum);
    move_towards(running_variance, channel, squares / (pixels - 1), momentum);
  }
  centre = lines.repeated(mean.const_data_ptr<float>());
  scale = lines.repeated(scale.data());
  shift = lines.repeated(shift.data());
}

NormalizerBackward::NormalizerBackward(const at::Tensor& images,
                                       const std::vector<float>& block_sums,
                                       const MaybeTensor& weight,
                                       const at::Tensor& inverse_deviation)
    : weight_gradient(at::empty({images.size(1)}, at::kFloat)),
      bias_gradient(at::empty_like(weight_gradient)) {
  const Lines lines(images);
  std::vector<double> totals(static_cast<std::size_t>(2 * lines.channels));
  for (int64_t first = 0; first < std::ssize(block_sums); first += lines.channels) {
    const auto own = totals.begin() + (first / lines.length % 2 * lines.channels);
    std::transform(own, own + lines.channels, block_sums.begin() + first, own, std::plus());
  }
  const double pixels = static_cast<double>(lines.size) / static_cast<double>(lines.channels);
  for (int64_t channel = 0; channel < lines.channels; ++channel) {
    const float inverse = inverse_deviation.const_data_ptr<float>()[channel];
    const double sum = totals.begin()[channel];
    const double product = totals.begin()[lines.channels + channel] * inverse;
    weight_gradient.data_ptr<float>()[channel] = static_cast<float>(product);
    bias_gradient.data_ptr<float>()[channel] = static_cast<float>(sum);
    const double share = scale.emplace_back(inverse * value_or(weight, channel, 1)) / -pixels;
    slope.push_back(static_cast<float>(product * inverse * share));
    shift.push_back(static_cast<float>(sum * share));
  }
  for (std::vector<float>* factor : {&slope, &scale, &shift}) {
    *factor = lines.repeated(factor->data());
  }
}

}  // namespace trainer::cpu_kernels
