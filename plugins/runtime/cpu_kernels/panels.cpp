#include "plugins/runtime/cpu_kernels/panels.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <cstring>

namespace trainer::cpu_kernels {
namespace {

constexpr std::int64_t kSide = 8;
using Eight [[gnu::vector_size(kSide * sizeof(float))]] = float;

/// A spare line keeps the panels from starting in the same set of the cache.
std::int64_t panel_size(std::int64_t height) { return (height + 1) * panel_width(); }

[[gnu::always_inline]] inline void load_eight(Eight& values, const float* place) {
  std::memcpy(&values, place, sizeof values);
}

[[gnu::always_inline]] inline void load_eight(Eight& values, const at::BFloat16* place) {
  using Halves [[gnu::vector_size(sizeof(Eight) / 2)]] = std::uint16_t;
  using Words [[gnu::vector_size(sizeof(Eight))]] = std::uint32_t;
  Halves halves;
  std::memcpy(&halves, place, sizeof halves);
  const Words words = __builtin_convertvector(halves, Words) << 16U;
  std::memcpy(&values, &words, sizeof values);
}

/// A block of 8 x 8, in three rounds that interleave single values, then pairs, then fours.
template <class Value>
[[gnu::always_inline]] inline void transpose_block(float* target, std::int64_t target_stride,
                                                   const Value* source,
                                                   std::int64_t source_stride) {
  // NOLINTBEGIN(modernize-avoid-c-arrays): a template argument loses the vector attribute in GCC.
  Eight rows[kSide];
  Eight mixed[kSide];
  // NOLINTEND(modernize-avoid-c-arrays)
#pragma GCC unroll 8
  for (std::int64_t at = 0; at < kSide; ++at) {
    load_eight(rows[at], source + (at * source_stride));
  }
#pragma GCC unroll 4
  for (std::int64_t at = 0; at < kSide; at += 2) {
    mixed[at] = __builtin_shufflevector(rows[at], rows[at + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    mixed[at + 1] = __builtin_shufflevector(rows[at], rows[at + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (std::int64_t at = 0; at < kSide; at += 2) {
    const std::int64_t from = at - (at % 4 / 2);
    rows[at] = __builtin_shufflevector(mixed[from], mixed[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    rows[at + 1] =
        __builtin_shufflevector(mixed[from], mixed[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (std::int64_t at = 0; at < kSide / 2; ++at) {
    const Eight low = __builtin_shufflevector(rows[at], rows[at + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    const Eight high = __builtin_shufflevector(rows[at], rows[at + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    std::memcpy(target + (at * target_stride), &low, sizeof low);
    std::memcpy(target + ((at + 4) * target_stride), &high, sizeof high);
  }
}

/// The whole panels of a matrix that is not transposed.
template <class Value>
void pack_rows(const MatrixOf<Value>& matrix, float* memory, std::int64_t panel_step) {
  vectorized([=]<int kWidth>() {
    constexpr std::int64_t kColumns = std::int64_t{2} * kWidth;
    // The processor does not foresee a jump of a page to the next row.
    constexpr std::int64_t kRowsAhead = 8;
    for (std::int64_t row = 0; row < matrix.height; ++row) {
      const Value* from = matrix.row(row);
      const Value* ahead = matrix.row(std::min(row + kRowsAhead, matrix.height - 1));
      float* to = memory + (row * kColumns);
      for (std::int64_t first = 0; first + kColumns <= matrix.width; first += kColumns) {
        __builtin_prefetch(ahead + first);
        __builtin_prefetch(ahead + first + kWidth);
#pragma omp simd
        for (std::int64_t at = 0; at < kColumns; ++at) {
          to[at] = load(from[first + at]);
        }
        to += panel_step;
      }
    }
  });
}

}  // namespace

template <class Value>
void copy_transposed(const Matrix& target, const MatrixOf<Value>& source) {
  vectorized([=] {
    for (std::int64_t column = 0; column < source.width; column += kSide) {
      const Value* from = source.data + (column * source.stride);
      const std::int64_t columns = std::min(kSide, source.width - column);
      std::int64_t row = 0;
      for (; columns == kSide && row + kSide <= source.height; row += kSide) {
        transpose_block(target.row(row) + column, target.stride, from + row, source.stride);
      }
      for (; row < source.height; ++row) {
        for (std::int64_t at = 0; at < columns; ++at) {
          target.row(row)[column + at] = load(from[(at * source.stride) + row]);
        }
      }
    }
  });
}

std::int64_t Panels::size_for(std::int64_t height, std::int64_t width) {
  return at::divup(width, panel_width()) * panel_size(height);
}

template <class Value>
Panels Panels::pack(const MatrixOf<Value>& matrix, float* memory) {
  const std::int64_t width = panel_width();
  const std::int64_t step = panel_size(matrix.height);
  if (!matrix.transposed) {
    pack_rows(matrix, memory, step);
  }
  for (std::int64_t first = matrix.transposed ? 0 : matrix.width / width * width;
       first < matrix.width; first += width) {
    const MatrixOf<Value> columns = matrix.columns(first, std::min(width, matrix.width - first));
    const Matrix panel{.data = memory + (first / width * step),
                       .height = matrix.height,
                       .width = width,
                       .stride = width};
    if (columns.width < width) {
      std::fill_n(panel.data, matrix.height * width, 0);
    }
    matrix.transposed ? copy_transposed(panel, columns) : copy_rows(panel, columns);
  }
  return {.data = memory, .row_step = width, .panel_step = step};
}

PanelBuffer::PanelBuffer(std::int64_t height, std::int64_t width)
    : memory_(at::empty({Panels::size_for(height, width)}, at::kFloat)) {}

template Panels Panels::pack(const Matrix&, float*);
template Panels Panels::pack(const MatrixOf<at::BFloat16>&, float*);
template void copy_transposed(const Matrix&, const Matrix&);

}  // namespace trainer::cpu_kernels
