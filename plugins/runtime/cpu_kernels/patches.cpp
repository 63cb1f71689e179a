#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <cstring>

#include "plugins/runtime/cpu_kernels/convolution.h"
#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/product.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// The patches of padded images. Output pixels are numbered through all samples.
class Patches {
 public:
  static constexpr int64_t kAtATime = 32 * kTileRows;

  Patches(const Tensor& input, const Tensor& weight, Steps stride, Steps padding)
      : kernel_rows_(weight.size(2)), run_(weight.size(3) * input.size(1)) {
    const int64_t height = input.size(2) + (2 * padding[0]);
    const int64_t width = input.size(3) + (2 * padding[1]);
    const int64_t size = input.size(0) * height * width * input.size(1);
    memory_ = at::zeros({size + kPiece}, at::kFloat);
    const Tensor padded = memory_.narrow(0, 0, size).view({-1, height, width, input.size(1)});
    padded.narrow(1, padding[0], input.size(2))
        .narrow(2, padding[1], input.size(3))
        .copy_(input.permute({0, 2, 3, 1}));
    shape_ = {input.size(0), weight.size(0), 1 + ((height - weight.size(2)) / stride[0]),
              1 + ((width - weight.size(3)) / stride[1])};
    image_row_ = padded.stride(1);
    steps_ = {padded.stride(0), stride[0] * padded.stride(1), stride[1] * padded.stride(2)};
  }

  const std::array<int64_t, 4>& output_shape() const { return shape_; }
  int64_t pixels() const { return shape_[0] * shape_[2] * shape_[3]; }
  int64_t depth() const { return kernel_rows_ * run_; }

  /// Calls `work(first pixel, patches)` for the pixels from `first` to `end`, a few at a time.
  template <class Work>
  void for_each_block(int64_t first, int64_t end, const Work& work) const {
    const Tensor scratch = scratch_matrix(kAtATime, depth() + kPiece - 1);
    for (; first < end; first += kAtATime) {
      const Matrix rows =
          Matrix::of(scratch).rows(0, std::min(kAtATime, end - first)).columns(0, depth());
      gather(rows, first);
      work(first, rows);
    }
  }

 private:
  /// Runs are copied in whole pieces, so both the images and the rows have room past their end.
  static constexpr int64_t kPiece = 8;

  void gather(const Matrix& rows, int64_t first) const {
    vectorized([rows, first, images = memory_.const_data_ptr<float>(), shape = shape_,
                steps = steps_, run = run_, image_row = image_row_] {
      for (int64_t row = 0; row < rows.height;) {
        const int64_t line = (first + row) / shape[3];
        const int64_t column = (first + row) % shape[3];
        const int64_t count = std::min(shape[3] - column, rows.height - row);
        const float* corner = images + (line / shape[2] * steps[0]) + (line % shape[2] * steps[1]) +
                              (column * steps[2]);
        for (int64_t start = 0; start < rows.width; start += run, corner += image_row) {
          for (int64_t piece = 0; piece < run; piece += kPiece) {
            float* to = rows.row(row) + start + piece;
            for (int64_t at = 0; at < count; ++at) {
              std::memcpy(to + (at * rows.stride), corner + piece + (at * steps[2]),
                          kPiece * sizeof(float));
            }
          }
        }
        row += count;
      }
    });
  }

  int64_t kernel_rows_;
  /// The values under one row of the kernel, which are contiguous.
  int64_t run_;
  Tensor memory_;
  std::array<int64_t, 4> shape_{};
  int64_t image_row_ = 0;
  /// From one output pixel's patch to that in the next sample, row and column.
  std::array<int64_t, 3> steps_{};
};

template <class Value>
MatrixOf<Value> pixels_of(const Tensor& images) {
  return MatrixOf<Value>::of(images.permute({0, 2, 3, 1}).view({-1, images.size(1)}));
}

}  // namespace

Tensor convolve_patches(const Tensor& input, const Tensor& weight, const Tensor& bias, Steps stride,
                        Steps padding) {
  const Patches patches(input, weight, stride, padding);
  const Tensor filters =
      weight.permute({0, 2, 3, 1}).to(at::kFloat).contiguous().view({-1, patches.depth()});
  const PanelBuffer memory(patches.depth(), weight.size(0));
  const Panels panels = memory.pack(Matrix::of(filters).t());
  Tensor output = at::empty(patches.output_shape(), input.options(), kChannelsLast);
  const Tensor biases = bias.defined() ? bias.to(at::kFloat) : bias;
  const Epilogue epilogue{.bias = bias.defined() ? biases.const_data_ptr<float>() : nullptr};
  with_type(input.scalar_type(), [&]<class Value>() {
    const MatrixOf<Value> pixels = pixels_of<Value>(output);
    at::parallel_for(0, patches.pixels(), Patches::kAtATime, [&](int64_t first, int64_t end) {
      const Tensor unrounded = scratch_matrix(Patches::kAtATime, pixels.width);
      patches.for_each_block(first, end, [&](int64_t pixel, const Matrix& rows) {
        if constexpr (std::same_as<Value, float>) {
          multiply(pixels.rows(pixel, rows.height), rows, panels, epilogue);
        } else {
          const Matrix sums = Matrix::of(unrounded).rows(0, rows.height);
          multiply(sums, rows, panels, epilogue);
          copy_rows(pixels.from(pixel, 0), sums);
        }
      });
    });
  });
  return output;
}

Tensor weight_gradient_of_patches(const Tensor& input, const Tensor& weight, const Tensor& gradient,
                                  Steps stride, Steps padding) {
  // Each part's sum is short enough for fp32.
  constexpr int64_t kPixelsInPart = 32 * Patches::kAtATime;
  const Patches patches(input, weight, stride, padding);
  const int64_t threads = at::get_num_threads();
  const int64_t parts = at::divup(patches.pixels(), kPixelsInPart * threads) * threads;
  const Tensor sums = at::zeros({parts, patches.depth(), weight.size(0)}, at::kFloat);
  with_type(gradient.scalar_type(), [&]<class Value>() {
    const MatrixOf<Value> pixels = pixels_of<Value>(gradient);
    at::parallel_for(0, parts, 1, [&](int64_t first, int64_t end) {
      for (int64_t part = first; part < end; ++part) {
        const Matrix own = Matrix::of(sums).moved(part * sums.stride(0));
        patches.for_each_block(pixels.height * part / parts, pixels.height * (part + 1) / parts,
                               [&](int64_t pixel, const Matrix& rows) {
                                 multiply(own, rows.t(), pixels.rows(pixel, rows.height),
                                          {.accumulates = true});
                               });
      }
    });
  });
  return at::empty_like(weight).copy_(
      sums.sum(0).view({weight.size(2), weight.size(3), weight.size(1), -1}).permute({3, 2, 0, 1}));
}

}  // namespace trainer::cpu_kernels
