#pragma once

namespace trainer::cpu_kernels {

#ifdef __x86_64__
inline bool has_bf16() { return __builtin_cpu_supports("avx512bf16"); }
/// With Intel's AMX, LibTorch multiplies bf16 many times as fast as vectors multiply fp32.
inline bool has_matrix_units() { return __builtin_cpu_supports("amx-bf16"); }
/// MKL, which is LibTorch's BLAS, keeps its best kernels for Intel's processors.
inline bool has_slow_blas() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2"); }
#else
inline bool has_bf16() { return false; }
inline bool has_matrix_units() { return false; }
inline bool has_slow_blas() { return false; }
#endif

}  // namespace trainer::cpu_kernels
