#pragma once

#include "plugins/runtime/cpu_kernels/matrix.h"

namespace trainer::cpu_kernels {

/// LibTorch contains oneDNN, but does not export its matrix product, so this loads a copy of our
/// own. Throws an Error if that fails.
void load_onednn();

/// result = left * right, plus the old result if it `accumulates`. `result` is not transposed.
void multiply_by_onednn(const Matrix& result, const Matrix& left, const Matrix& right,
                        bool accumulates);

}  // namespace trainer::cpu_kernels
