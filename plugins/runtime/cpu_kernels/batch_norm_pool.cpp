// BatchNorm in training, 2 x 2 max-pooling and ReLU. The normalized images are never written.

#include <ATen/ATen.h>

#include "plugins/runtime/cpu_kernels/bands.h"
#include "plugins/runtime/cpu_kernels/channel_sums.h"
#include "plugins/runtime/cpu_kernels/fused.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// In place of a window's winning pixel, from 0 to 3, where the ReLU lets no gradient through.
constexpr std::uint8_t kNoWinner = 4;

/// The best of a window's pixels so far.
struct Winner {
  int32_t number = 0;
  float input = 0;
  float value = 0;

  [[gnu::always_inline]] void consider(int32_t next, float next_input, float next_value) {
    const bool wins = next == 0 || wins_over(next_value, value);
    number = wins ? next : number;
    input = wins ? next_input : input;
    value = wins ? next_value : value;
  }
};

/// `chosen` gets each winner's input, so that the backward pass sums over a quarter of the values.
template <class Value>
void normalize_and_pool(Band band, const Normalizer& norm, const Value* input, Value* output,
                        Value* chosen, std::uint8_t* winners) {
  vectorized([=, centre = norm.centre.data(), scale = norm.scale.data(),
              shift = norm.shift.data()] {
    const int64_t channels = band.channels;
    for (int64_t column = 0; column < band.width; column += 2) {
      const Value* window = input + (column * channels);
      const int64_t place = column / 2 * channels;
#pragma omp simd
      for (int64_t channel = 0; channel < channels; ++channel) {
        Winner winner;
        const auto consider = [&](int32_t number, int64_t pixel) {
          const float given = load(window[(pixel * channels) + channel]);
          winner.consider(number, given,
                          ((given - centre[channel]) * scale[channel]) + shift[channel]);
        };
        consider(0, 0);
        consider(1, 1);
        consider(2, band.width);
        consider(3, band.width + 1);
        const float best = winner.value;
        store(output[place + channel], best <= 0 ? 0 : best);
        store(chosen[place + channel], winner.input);
        winners[place + channel] = static_cast<std::uint8_t>(best <= 0 ? kNoWinner : winner.number);
      }
    }
  });
}

template <class Value>
void unpool_and_normalize(Band band, const NormalizerBackward& norm, const float* centre,
                          const Value* input, const Value* gradient, const std::uint8_t* winners,
                          Value* result) {
  vectorized([=, slope = norm.slope.data(), scale = norm.scale.data(), shift = norm.shift.data()] {
    const int64_t channels = band.channels;
    for (int64_t column = 0; column < band.width; column += 2) {
      const int64_t place = column / 2 * channels;
#pragma omp simd
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int32_t winner = winners[place + channel];
        const float plain = shift[channel];
        const float winning = (load(gradient[place + channel]) * scale[channel]) + plain;
        const auto give = [&](int32_t number, int64_t pixel) {
          const int64_t at = ((column + pixel) * channels) + channel;
          store(result[at], ((load(input[at]) - centre[channel]) * slope[channel]) +
                                (number == winner ? winning : plain));
        };
        give(0, 0);
        give(1, 1);
        give(2, band.width);
        give(3, band.width + 1);
      }
    }
  });
}

bool serves_batch_norm_pool(Arguments in) {
  // SyncBatchNorm takes the operator's place there.
  static const auto plain = c10::Dispatcher::singleton().findSchemaOrThrow("aten::batch_norm", "");
  const Tensor& input = in[0].toTensor();
  return in[5].toBool() && has_bands(input) &&
         fit_channels(input,
                      {in[1].toTensor(), in[2].toTensor(), in[3].toTensor(), in[4].toTensor()}) &&
         !plain.hasKernelForDispatchKey(c10::DispatchKey::AutogradCPU);
}

Tensors batch_norm_pool(Arguments in) {
  const Tensor& input = in[0].toTensor();
  const Normalizer norm(input, in[1].toTensor(), in[2].toTensor(), in[3].toTensor(),
                        in[4].toTensor(), in[6].toDouble(), in[7].toDouble());
  const Tensor output = at::empty(pooled_shape(input), input.options(), kChannelsLast);
  const Tensor chosen = at::empty_like(output);
  const Tensor winners = at::empty_like(output, at::kByte);
  for_each_band(input, [&]<class Value>(Band band, int64_t offset) {
    normalize_and_pool(band, norm, input.const_data_ptr<Value>() + (4 * offset),
                       output.data_ptr<Value>() + offset, chosen.data_ptr<Value>() + offset,
                       winners.data_ptr<std::uint8_t>() + offset);
  });
  return {output, chosen, winners, norm.mean, norm.inverse_deviation};
}

Tensors batch_norm_pool_backward(Arguments in, at::TensorList kept, const Tensor& output_gradient) {
  const Tensor& input = in[0].toTensor();
  const Tensor gradient = output_gradient.contiguous(kChannelsLast);
  const auto* winners = kept[1].const_data_ptr<std::uint8_t>();
  const Lines lines(gradient);
  const std::vector<float> centres = lines.repeated(kept[2].const_data_ptr<float>());
  const float* centre = centres.data();
  const std::vector<float> sums = with_type(input.scalar_type(), [&]<class Value>() {
    return lines.block_sums(
        [=, gradients = gradient.const_data_ptr<Value>(), chosen = kept[0].const_data_ptr<Value>()](
            int64_t index, int64_t place, int64_t /*first*/) {
          const float given = load(gradients[index]);
          const float own = winners[index] == kNoWinner ? 0 : given;
          return Lines::Pair{.first = own, .second = own * (load(chosen[index]) - centre[place])};
        });
  });
  const NormalizerBackward norm(input, sums, in[1].toTensor(), kept[3]);
  const Tensor result = at::empty_like(input);
  for_each_band(input, [&]<class Value>(Band band, int64_t offset) {
    unpool_and_normalize(band, norm, centre, input.const_data_ptr<Value>() + (4 * offset),
                         gradient.const_data_ptr<Value>() + offset, winners + offset,
                         result.data_ptr<Value>() + (4 * offset));
  });
  return {result, norm.weight_gradient, norm.bias_gradient};
}

Tensor plain_batch_norm_pool(Arguments in) {
  return at::max_pool2d(at::batch_norm(in[0].toTensor(), in[1].toTensor(), in[2].toTensor(), {}, {},
                                       /*training=*/true, 0, in[7].toDouble(), false),
                        2)
      .relu();
}

}  // namespace

void add_batch_norm_pool(torch::Library& library) {
  // Frozen statistics and recomputed activations go by the names that batch_norm's arguments have.
  FusedOperator{
      .schema =
          "batch_norm_pool_relu(Tensor input, Tensor weight, Tensor bias, Tensor running_mean, "
          "Tensor running_var, bool training, float momentum, float eps) -> Tensor[]",
      .serves = serves_batch_norm_pool,
      .forward = batch_norm_pool,
      .differentiable = 3,
      .backward = batch_norm_pool_backward,
      .reference = plain_batch_norm_pool}
      .add_to(library);
}

}  // namespace trainer::cpu_kernels
