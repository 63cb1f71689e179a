// One layer and direction of an LSTM, in place of the oneDNN primitive that LibTorch calls. That
// needs more memory, and is further from the matrix products' peak.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/matrix.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// Products that no earlier frame feeds take this many rows at once: enough for full speed, and few
/// enough to stay in the cache until the gates read them.
constexpr int64_t kRowsAtATime = 512;

/// What is kept of a sequence's frame: PyTorch's four gates in its order, and then the cell.
enum Part : std::uint8_t { kInput, kForget, kUpdate, kOutput, kCell, kParts };
constexpr int64_t kGates = kCell;

TRAINER_VECTORIZED void lstm_cell(const float* sums, const float* bias, const float* cell_before,
                                  float* kept, float* hidden, int64_t units) {
#pragma omp simd
  for (int64_t unit = 0; unit < units; ++unit) {
    const auto at = [&](Part part) { return (part * units) + unit; };
    const float input = sigmoid_of(sums[at(kInput)] + bias[at(kInput)]);
    const float forget = sigmoid_of(sums[at(kForget)] + bias[at(kForget)]);
    const float update = tanh_of(sums[at(kUpdate)] + bias[at(kUpdate)]);
    const float output = sigmoid_of(sums[at(kOutput)] + bias[at(kOutput)]);
    const float cell = (forget * cell_before[unit]) + (input * update);
    kept[at(kInput)] = input;
    kept[at(kForget)] = forget;
    kept[at(kUpdate)] = update;
    kept[at(kOutput)] = output;
    kept[at(kCell)] = cell;
    hidden[unit] = output * tanh_of(cell);
  }
}

/// `cell_gradient` goes from this frame's to that of the frame before.
TRAINER_VECTORIZED void lstm_cell_backward(const float* kept, const float* cell_before,
                                           const float* from_output, const float* from_next_frame,
                                           float* cell_gradient, float* slopes, int64_t units) {
#pragma omp simd
  for (int64_t unit = 0; unit < units; ++unit) {
    const auto at = [&](Part part) { return (part * units) + unit; };
    const float input = kept[at(kInput)];
    const float forget = kept[at(kForget)];
    const float update = kept[at(kUpdate)];
    const float output = kept[at(kOutput)];
    const float squashed = tanh_of(kept[at(kCell)]);
    const float hidden = from_output[unit] + from_next_frame[unit];
    const float cell = cell_gradient[unit] + (hidden * output * (1 - (squashed * squashed)));
    slopes[at(kInput)] = cell * update * input * (1 - input);
    slopes[at(kForget)] = cell * cell_before[unit] * forget * (1 - forget);
    slopes[at(kUpdate)] = cell * input * (1 - (update * update));
    slopes[at(kOutput)] = hidden * squashed * output * (1 - output);
    cell_gradient[unit] = cell * forget;
  }
}

/// From [frames, sequences, n] to rows, in the order in which this direction reads them.
Tensor as_read(const Tensor& frames, bool reverse) {
  return (reverse ? frames.flip(0) : frames).contiguous().flatten(0, 1);
}

Tensor as_given(const Tensor& rows, int64_t sequences, bool reverse) {
  const Tensor frames = rows.view({-1, sequences, rows.size(1)});
  return reverse ? frames.flip(0) : frames;
}

/// The tensors that both passes read. Each has a row for each frame of each sequence.
struct Layer {
  Tensor inputs;
  Tensor input_weight;
  Tensor hidden_weight;
  Tensor first_hidden;
  Tensor first_cell;
  Tensor hidden = {};
  /// The gates and the cell. Without gradients, it has only two frames, which take turns.
  Tensor kept = {};

  static Layer of(const Tensor& input, const Tensor& input_weight, const Tensor& hidden_weight,
                  const Tensor& hidden, const Tensor& cell, bool reverse) {
    return {.inputs = as_read(input, reverse),
            .input_weight = input_weight.contiguous(),
            .hidden_weight = hidden_weight.contiguous(),
            .first_hidden = hidden.contiguous(),
            .first_cell = cell.contiguous()};
  }

  int64_t sequences() const { return first_hidden.size(0); }
  int64_t units() const { return first_hidden.size(1); }
  int64_t frames() const { return inputs.size(0) / sequences(); }
  int64_t frames_at_a_time() const {
    return std::min(frames(), at::divup(kRowsAtATime, sequences()));
  }

  Matrix frames_of(const Tensor& tensor, int64_t first, int64_t count = 1) const {
    return Matrix::of(tensor).rows(first * sequences() % tensor.size(0), count * sequences());
  }
  Matrix hidden_before(int64_t frame) const {
    return frame == 0 ? Matrix::of(first_hidden) : frames_of(hidden, frame - 1);
  }
  Matrix cell_before(int64_t frame) const {
    return frame == 0 ? Matrix::of(first_cell)
                      : frames_of(kept, frame - 1).columns(kCell * units(), units());
  }

  template <class Work>
  void for_each_sequence(const Work& work) const {
    at::parallel_for(0, sequences(), 1 + (kGrain / kGates / units()),
                     [&](int64_t first, int64_t end) {
                       for (int64_t sequence = first; sequence < end; ++sequence) {
                         work(sequence);
                       }
                     });
  }

  void forward(const Tensor& bias) const {
    const Tensor sums = scratch_matrix(frames_at_a_time() * sequences(), kGates * units());
    const int64_t width = units();
    for (int64_t frame = 0; frame < frames(); ++frame) {
      if (frame % frames_at_a_time() == 0) {
        const int64_t count = std::min(frames_at_a_time(), frames() - frame);
        multiply(frames_of(sums, 0, count), frames_of(inputs, frame, count),
                 Matrix::of(input_weight).t());
      }
      const Matrix gates = frames_of(sums, frame);
      multiply(gates, hidden_before(frame), Matrix::of(hidden_weight).t(), 1, 1);
      for_each_sequence([&, cells = cell_before(frame), keep = frames_of(kept, frame),
                         outputs = frames_of(hidden, frame),
                         biases = bias.const_data_ptr<float>()](int64_t row) {
        lstm_cell(gates.row(row), biases, cells.row(row), keep.row(row), outputs.row(row), width);
      });
    }
  }
};

struct LayerBackward : Layer {
  Tensor output_gradient;
  /// Of the last state at the start, and of the first at the end.
  Tensor hidden_gradient;
  Tensor cell_gradient;
  Tensor input_gradient = at::empty_like(inputs);
  Tensor input_weight_gradient = at::zeros_like(input_weight);
  Tensor hidden_weight_gradient = at::zeros_like(hidden_weight);
  Tensor bias_gradient = at::zeros({kGates * units()}, at::kFloat);
  /// The gradient of the gates' sums, for the frames at hand.
  Tensor slopes = scratch_matrix(frames_at_a_time() * sequences(), kGates* units());

  void backward() const {
    const int64_t width = units();
    const Matrix carried = Matrix::of(hidden_gradient);
    const Matrix carried_cells = Matrix::of(cell_gradient);
    for (int64_t frame = frames() - 1; frame >= 0; --frame) {
      const Matrix gates = frames_of(slopes, frame);
      for_each_sequence([&, cells = cell_before(frame), keep = frames_of(kept, frame),
                         outputs = frames_of(output_gradient, frame)](int64_t row) {
        lstm_cell_backward(keep.row(row), cells.row(row), outputs.row(row), carried.row(row),
                           carried_cells.row(row), gates.row(row), width);
      });
      multiply(carried, gates, Matrix::of(hidden_weight));
      if (frame % frames_at_a_time() == 0) {
        add_frames(frame, std::min(frames_at_a_time(), frames() - frame));
      }
    }
  }

  void add_frames(int64_t first, int64_t count) const {
    const Matrix gates = frames_of(slopes, 0, count);
    multiply(frames_of(input_gradient, first, count), gates, Matrix::of(input_weight));
    multiply(Matrix::of(input_weight_gradient), gates.t(), frames_of(inputs, first, count), 1, 1);
    bias_gradient.add_(slopes.narrow(0, 0, gates.height).sum(0));
    // The state before frame 0 lies apart from the others.
    const int64_t apart = first == 0 ? 1 : 0;
    const Matrix weight = Matrix::of(hidden_weight_gradient);
    if (apart > 0) {
      multiply(weight, frames_of(slopes, 0).t(), hidden_before(0), 1, 1);
    }
    if (count > apart) {
      multiply(weight, frames_of(slopes, apart, count - apart).t(),
               frames_of(hidden, first + apart - 1, count - apart), 1, 1);
    }
  }
};

/// LibTorch calls it for LSTMs alone, and with the frames first whatever `batch_first` says.
std::tuple<Tensor, Tensor, Tensor, Tensor> lstm_layer(
    const Tensor& input, const Tensor& input_weight, const Tensor& hidden_weight,
    const Tensor& input_bias, const Tensor& hidden_bias, const Tensor& hidden, const Tensor& cell,
    bool reverse, at::IntArrayRef batch_sizes, int64_t mode, int64_t units, int64_t layers,
    bool has_biases, bool bidirectional, bool batch_first, bool training) {
  const auto has_shape = [](const Tensor& tensor, at::IntArrayRef shape) {
    return hold_floats(tensor) && tensor.sizes() == shape;
  };
  if (!hold_floats(input) || input.dim() != 3 || !batch_sizes.empty() ||
      !has_shape(input_weight, {kGates * units, input.size(2)}) ||
      !has_shape(hidden_weight, {kGates * units, units}) ||
      !has_shape(hidden, {input.size(1), units}) || !has_shape(cell, hidden.sizes()) ||
      (has_biases &&
       !(has_shape(input_bias, kGates * units) && has_shape(hidden_bias, kGates * units)))) {
    return at::cpu::mkldnn_rnn_layer(input, input_weight, hidden_weight, input_bias, hidden_bias,
                                     hidden, cell, reverse, batch_sizes, mode, units, layers,
                                     has_biases, bidirectional, batch_first, training);
  }
  const int64_t frames = input.size(0);
  const int64_t sequences = input.size(1);
  Layer layer = Layer::of(input, input_weight, hidden_weight, hidden, cell, reverse);
  layer.hidden = at::empty({frames * sequences, units}, at::kFloat);
  layer.kept = at::empty({(at::GradMode::is_enabled() ? frames : 2) * sequences, kParts * units},
                         at::kFloat);
  layer.forward(has_biases ? input_bias + hidden_bias : at::zeros({kGates * units}, at::kFloat));
  const auto last_of = [&](const Tensor& rows) {
    return rows.narrow(0, (frames - 1) * sequences % rows.size(0), sequences)
        .slice(1, -units)
        .clone(at::MemoryFormat::Contiguous);
  };
  return {as_given(layer.hidden, sequences, reverse), last_of(layer.hidden), last_of(layer.kept),
          layer.kept};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> lstm_layer_backward(
    const Tensor& input, const Tensor& input_weight, const Tensor& hidden_weight,
    const Tensor& input_bias, const Tensor& hidden_bias, const Tensor& hidden, const Tensor& cell,
    const Tensor& output, const Tensor& last_hidden, const Tensor& last_cell,
    const MaybeTensor& output_gradient, const MaybeTensor& hidden_gradient,
    const MaybeTensor& cell_gradient, bool reverse, int64_t mode, int64_t units, int64_t layers,
    bool has_biases, bool training, bool bidirectional, at::IntArrayRef batch_sizes,
    bool batch_first, const Tensor& kept) {
  // What oneDNN keeps is bytes.
  if (kept.scalar_type() != at::kFloat) {
    return at::cpu::mkldnn_rnn_layer_backward(
        input, input_weight, hidden_weight, input_bias, hidden_bias, hidden, cell, output,
        last_hidden, last_cell, output_gradient, hidden_gradient, cell_gradient, reverse, mode,
        units, layers, has_biases, training, bidirectional, batch_sizes, batch_first, kept);
  }
  const auto own_copy = [&](const MaybeTensor& gradient) {
    return is_given(gradient) ? gradient.value().clone(at::MemoryFormat::Contiguous)
                              : at::zeros(hidden.sizes(), at::kFloat);
  };
  Layer layer = Layer::of(input, input_weight, hidden_weight, hidden, cell, reverse);
  layer.hidden = as_read(output, reverse);
  layer.kept = kept;
  const LayerBackward pass{
      layer,
      // frames_of wraps around, so one frame of zeros stands for all.
      is_given(output_gradient) ? as_read(output_gradient.value(), reverse) : own_copy({}),
      own_copy(hidden_gradient), own_copy(cell_gradient)};
  pass.backward();
  return {as_given(pass.input_gradient, pass.sequences(), reverse),
          pass.input_weight_gradient,
          pass.hidden_weight_gradient,
          has_biases ? pass.bias_gradient : Tensor(),
          has_biases ? pass.bias_gradient.clone() : Tensor(),
          pass.hidden_gradient,
          pass.cell_gradient};
}

}  // namespace

void add_lstm(torch::Library& library) {
  library.impl("mkldnn_rnn_layer", TORCH_FN(lstm_layer));
  library.impl("mkldnn_rnn_layer_backward", TORCH_FN(lstm_layer_backward));
}

}  // namespace trainer::cpu_kernels
