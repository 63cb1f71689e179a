// One layer and direction of an LSTM, in place of the oneDNN primitive that LibTorch calls. That
// needs more memory, and is further from the matrix products' peak.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/product.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// Products that no earlier frame feeds take this many rows at once: enough for full speed, and few
/// enough to stay in the cache until the gates read them.
constexpr int64_t kRowsAtATime = 512;
/// A live stream brings a frame or a few at a time. Packing the weights would take longer than
/// this many frames of this many sequences.
constexpr int64_t kBriefFrames = 8;
constexpr int64_t kBriefSequences = 128;
/// Up to this many rows are faster one by one than in the tiles of a matrix product.
constexpr int64_t kFewVectors = 4;

/// What is kept of a sequence's frame: PyTorch's four gates in its order, and then the cell.
enum Part : std::uint8_t { kInput, kForget, kUpdate, kOutput, kCell, kParts };
constexpr int64_t kGates = kCell;

/// `state` is the cell, which stays in fp32 from one frame to the next.
template <class Value>
void lstm_cell(const Value* sums, const float* bias, float* state, Value* kept, Value* hidden,
               int64_t units) {
  vectorized([=] {
#pragma omp simd
    for (int64_t unit = 0; unit < units; ++unit) {
      const auto at = [&](Part part) { return (part * units) + unit; };
      const float input = sigmoid_of(load(sums[at(kInput)]) + bias[at(kInput)]);
      const float forget = sigmoid_of(load(sums[at(kForget)]) + bias[at(kForget)]);
      const float update = tanh_of(load(sums[at(kUpdate)]) + bias[at(kUpdate)]);
      const float output = sigmoid_of(load(sums[at(kOutput)]) + bias[at(kOutput)]);
      const float cell = (forget * state[unit]) + (input * update);
      state[unit] = cell;
      store(kept[at(kInput)], input);
      store(kept[at(kForget)], forget);
      store(kept[at(kUpdate)], update);
      store(kept[at(kOutput)], output);
      store(kept[at(kCell)], cell);
      store(hidden[unit], output * tanh_of(cell));
    }
  });
}

/// `cell_gradient` goes from this frame's to that of the frame before.
template <class Value>
void lstm_cell_backward(const Value* kept, const Value* cell_before, const Value* from_output,
                        const Value* from_next_frame, float* cell_gradient, Value* slopes,
                        int64_t units) {
  vectorized([=] {
#pragma omp simd
    for (int64_t unit = 0; unit < units; ++unit) {
      const auto at = [&](Part part) { return (part * units) + unit; };
      const float input = load(kept[at(kInput)]);
      const float forget = load(kept[at(kForget)]);
      const float update = load(kept[at(kUpdate)]);
      const float output = load(kept[at(kOutput)]);
      const float squashed = tanh_of(load(kept[at(kCell)]));
      const float hidden = load(from_output[unit]) + load(from_next_frame[unit]);
      const float cell = cell_gradient[unit] + (hidden * output * (1 - (squashed * squashed)));
      store(slopes[at(kInput)], cell * update * input * (1 - input));
      store(slopes[at(kForget)], cell * load(cell_before[unit]) * forget * (1 - forget));
      store(slopes[at(kUpdate)], cell * input * (1 - (update * update)));
      store(slopes[at(kOutput)], hidden * squashed * output * (1 - output));
      cell_gradient[unit] = cell * forget;
    }
  });
}

/// Adds the product of `weight`, of kGates blocks of rows, and one vector. That is bound by memory,
/// which is twice as fast when it is read in four places at once.
void add_gates(float* sums, const Matrix& weight, const float* vector) {
  const int64_t units = weight.height / kGates;
  for_each_row(units, kGates * weight.width, [=](int64_t unit) {
    vectorized([=] {
      const auto row = [&](Part part) { return weight.row((part * units) + unit); };
      float input = 0;
      float forget = 0;
      float update = 0;
      float output = 0;
#pragma omp simd reduction(+ : input, forget, update, output)
      for (int64_t at = 0; at < weight.width; ++at) {
        input += row(kInput)[at] * vector[at];
        forget += row(kForget)[at] * vector[at];
        update += row(kUpdate)[at] * vector[at];
        output += row(kOutput)[at] * vector[at];
      }
      sums[(kInput * units) + unit] += input;
      sums[(kForget * units) + unit] += forget;
      sums[(kUpdate * units) + unit] += update;
      sums[(kOutput * units) + unit] += output;
    });
  });
}

/// The right operand of many products. In fp32 it is packed once. In bf16 the products are
/// LibTorch's, which has the processor's instructions for them.
class Factor {
 public:
  /// `is_brief` says that it is a transposed weight, and serves too few frames to repay packing.
  explicit Factor(Tensor matrix, bool is_brief = false) : matrix_(std::move(matrix)) {
    if (hold_floats(matrix_) && !is_brief) {
      panels_ = buffer_.emplace(matrix_.size(0), matrix_.size(1)).pack(Matrix::of(matrix_));
    }
  }

  void multiply_into(const Tensor& result, const Tensor& left, bool accumulates = false) const {
    if (buffer_) {
      multiply(Matrix::of(result), Matrix::of(left), panels_, {.accumulates = accumulates});
    } else if (hold_floats(matrix_) && left.size(0) <= kFewVectors) {
      const Matrix sums = Matrix::of(accumulates ? result : result.zero_());
      for (int64_t row = 0; row < left.size(0); ++row) {
        add_gates(sums.row(row), Matrix::of(matrix_.t()), Matrix::of(left).row(row));
      }
    } else {
      accumulates ? result.add_(left.mm(matrix_)) : result.copy_(left.mm(matrix_));
    }
  }

 private:
  Tensor matrix_;
  std::optional<PanelBuffer> buffer_;
  Panels panels_;
};

/// `sums` is in fp32, whatever the operands' type.
void add_product(const Tensor& sums, const Tensor& left, const Tensor& right) {
  if (hold_floats(left)) {
    multiply(Matrix::of(sums), Matrix::of(left), Matrix::of(right), {.accumulates = true});
  } else {
    sums.add_(left.mm(right).to(at::kFloat));
  }
}

Tensor copy_in(at::ScalarType type, const Tensor& tensor) {
  return at::empty(tensor.sizes(), type).copy_(tensor);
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
  /// The gates and the cell. Without gradients, it has only the latest frame.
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

  Tensor frames_of(const Tensor& tensor, int64_t first, int64_t count = 1) const {
    return tensor.narrow(0, first * sequences() % tensor.size(0), count * sequences());
  }
  Tensor hidden_before(int64_t frame) const {
    return frame == 0 ? first_hidden : frames_of(hidden, frame - 1);
  }
  Tensor cell_before(int64_t frame) const {
    return frame == 0 ? first_cell : frames_of(kept, frame - 1).narrow(1, kCell * units(), units());
  }
  /// For the gates of the frames at hand. LibTorch's products would copy rows that are spaced.
  Tensor empty_gates() const {
    const int64_t rows = frames_at_a_time() * sequences();
    return hold_floats(inputs) ? scratch_matrix(rows, kGates * units())
                               : at::empty({rows, kGates * units()}, inputs.options());
  }

  template <class Work>
  void for_each_sequence(const Work& work) const {
    for_each_row(sequences(), kGates * units(), work);
  }

  /// Returns the last cell.
  template <class Value>
  Tensor forward(const Tensor& bias) const {
    using Rows = MatrixOf<Value>;
    const bool is_brief = frames() <= kBriefFrames && sequences() <= kBriefSequences;
    const Factor of_inputs(input_weight.t(), is_brief);
    const Factor of_hidden(hidden_weight.t(), is_brief);
    const Tensor sums = empty_gates();
    const Tensor state = copy_in(at::kFloat, first_cell);
    const Matrix cells = Matrix::of(state);
    for (int64_t frame = 0; frame < frames(); ++frame) {
      if (frame % frames_at_a_time() == 0) {
        const int64_t count = std::min(frames_at_a_time(), frames() - frame);
        of_inputs.multiply_into(frames_of(sums, 0, count), frames_of(inputs, frame, count));
      }
      const Tensor own = frames_of(sums, frame);
      of_hidden.multiply_into(own, hidden_before(frame), /*accumulates=*/true);
      for_each_sequence([&, gates = Rows::of(own), keep = Rows::of(frames_of(kept, frame)),
                         outputs = Rows::of(frames_of(hidden, frame)),
                         biases = bias.const_data_ptr<float>()](int64_t row) {
        lstm_cell(gates.row(row), biases, cells.row(row), keep.row(row), outputs.row(row),
                  cells.width);
      });
    }
    return state.to(inputs.scalar_type());
  }
};

struct LayerBackward : Layer {
  Tensor output_gradient;
  /// Of the last state at the start, and of the first at the end.
  Tensor hidden_gradient;
  Tensor cell_gradient;
  Tensor input_gradient = at::empty_like(inputs);
  Tensor input_weight_gradient = at::zeros(input_weight.sizes(), at::kFloat);
  Tensor hidden_weight_gradient = at::zeros(hidden_weight.sizes(), at::kFloat);
  Tensor bias_gradient = at::zeros({kGates * units()}, at::kFloat);
  /// The gradient of the gates' sums.
  Tensor slopes = empty_gates();
  Factor to_inputs{input_weight};
  Factor to_hidden{hidden_weight};

  template <class Value>
  void backward() const {
    using Rows = MatrixOf<Value>;
    const Rows carried = Rows::of(hidden_gradient);
    const Matrix carried_cells = Matrix::of(cell_gradient);
    for (int64_t frame = frames() - 1; frame >= 0; --frame) {
      const Tensor own = frames_of(slopes, frame);
      for_each_sequence([&, gates = Rows::of(own), cells = Rows::of(cell_before(frame)),
                         keep = Rows::of(frames_of(kept, frame)),
                         outputs = Rows::of(frames_of(output_gradient, frame))](int64_t row) {
        lstm_cell_backward(keep.row(row), cells.row(row), outputs.row(row), carried.row(row),
                           carried_cells.row(row), gates.row(row), carried.width);
      });
      to_hidden.multiply_into(hidden_gradient, own);
      if (frame % frames_at_a_time() == 0) {
        add_frames(frame, std::min(frames_at_a_time(), frames() - frame));
      }
    }
  }

  void add_frames(int64_t first, int64_t count) const {
    const Tensor gates = frames_of(slopes, 0, count);
    to_inputs.multiply_into(frames_of(input_gradient, first, count), gates);
    add_product(input_weight_gradient, gates.t(), frames_of(inputs, first, count));
    bias_gradient.add_(gates.sum(0));
    // The state before frame 0 lies apart from the others.
    const int64_t apart = first == 0 ? 1 : 0;
    if (apart > 0) {
      add_product(hidden_weight_gradient, frames_of(slopes, 0).t(), first_hidden);
    }
    if (count > apart) {
      add_product(hidden_weight_gradient, frames_of(slopes, apart, count - apart).t(),
                  frames_of(hidden, first + apart - 1, count - apart));
    }
  }
};

/// LibTorch calls it for LSTMs alone, and with the frames first whatever `batch_first` says.
std::tuple<Tensor, Tensor, Tensor, Tensor> lstm_layer(
    const Tensor& input, const Tensor& input_weight, const Tensor& hidden_weight,
    const Tensor& input_bias, const Tensor& hidden_bias, const Tensor& hidden, const Tensor& cell,
    bool reverse, at::IntArrayRef batch_sizes, int64_t mode, int64_t units, int64_t layers,
    bool has_biases, bool bidirectional, bool batch_first, bool training) {
  const auto has_shape = [&](const Tensor& tensor, at::IntArrayRef shape) {
    return hold_reals(input, tensor) && tensor.sizes() == shape;
  };
  if (input.dim() != 3 || !batch_sizes.empty() ||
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
  layer.hidden = at::empty({frames * sequences, units}, input.options());
  layer.kept = at::empty({(at::GradMode::is_enabled() ? frames : 1) * sequences, kParts * units},
                         input.options());
  const Tensor bias = has_biases ? copy_in(at::kFloat, input_bias).add_(hidden_bias)
                                 : at::zeros({kGates * units}, at::kFloat);
  const Tensor last_cell =
      with_type(input.scalar_type(), [&]<class Value>() { return layer.forward<Value>(bias); });
  return {as_given(layer.hidden, sequences, reverse),
          layer.frames_of(layer.hidden, frames - 1).clone(), last_cell, layer.kept};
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
  if (kept.scalar_type() == at::kByte) {
    return at::cpu::mkldnn_rnn_layer_backward(
        input, input_weight, hidden_weight, input_bias, hidden_bias, hidden, cell, output,
        last_hidden, last_cell, output_gradient, hidden_gradient, cell_gradient, reverse, mode,
        units, layers, has_biases, training, bidirectional, batch_sizes, batch_first, kept);
  }
  const at::ScalarType type = input.scalar_type();
  const auto own_copy = [&](const MaybeTensor& gradient, at::ScalarType own) {
    return is_given(gradient) ? copy_in(own, gradient.value()) : at::zeros(hidden.sizes(), own);
  };
  Layer layer = Layer::of(input, input_weight, hidden_weight, hidden, cell, reverse);
  layer.hidden = as_read(output, reverse);
  layer.kept = kept;
  const LayerBackward pass{
      layer,
      // frames_of wraps around, so one frame of zeros stands for all.
      is_given(output_gradient) ? as_read(output_gradient.value(), reverse) : own_copy({}, type),
      own_copy(hidden_gradient, type), own_copy(cell_gradient, at::kFloat)};
  with_type(type, [&]<class Value>() { pass.backward<Value>(); });
  return {as_given(pass.input_gradient, pass.sequences(), reverse),
          pass.input_weight_gradient.to(type),
          pass.hidden_weight_gradient.to(type),
          has_biases ? copy_in(type, pass.bias_gradient) : Tensor(),
          has_biases ? copy_in(type, pass.bias_gradient) : Tensor(),
          pass.hidden_gradient,
          pass.cell_gradient.to(type)};
}

}  // namespace

void add_lstm(torch::Library& library) {
  library.impl("mkldnn_rnn_layer", TORCH_FN(lstm_layer));
  library.impl("mkldnn_rnn_layer_backward", TORCH_FN(lstm_layer_backward));
}

}  // namespace trainer::cpu_kernels
