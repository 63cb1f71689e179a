#pragma once

#include "plugins/runtime/cpu_kernels/matrix.h"

namespace trainer::cpu_kernels {

/// The columns of a panel, which fill two vectors.
inline std::int64_t panel_width() { return std::int64_t{2} * vector_width(); }

/// A product's right operand, cut into panels of columns. The last panel is padded to full width.
struct Panels {
  const float* data = nullptr;
  std::int64_t row_step = 0;
  std::int64_t panel_step = 0;

  /// The floats that `pack` writes for a matrix of this size.
  static std::int64_t size_for(std::int64_t height, std::int64_t width);
  /// Copies the matrix to `memory`, each panel in one piece.
  template <class Value>
  static Panels pack(const MatrixOf<Value>& matrix, float* memory);
  /// Without a copy. The matrix is not transposed, and has whole panels.
  static Panels in_place(const Matrix& matrix) {
    return {.data = matrix.data, .row_step = matrix.stride, .panel_step = panel_width()};
  }

  /// What is below and right of this place. The column is the first of a panel.
  Panels from(std::int64_t row, std::int64_t column) const {
    return {.data = data + (row * row_step) + (column / panel_width() * panel_step),
            .row_step = row_step,
            .panel_step = panel_step};
  }
};

/// Memory for the panels of one matrix at a time, up to a size.
class PanelBuffer {
 public:
  PanelBuffer(std::int64_t height, std::int64_t width);

  template <class Value>
  Panels pack(const MatrixOf<Value>& matrix) const {
    return Panels::pack(matrix, memory_.data_ptr<float>());
  }

 private:
  at::Tensor memory_;
};

/// Sets `target`, which is not transposed, to `source`, which is.
template <class Value>
void copy_transposed(const Matrix& target, const MatrixOf<Value>& source);

}  // namespace trainer::cpu_kernels
