#pragma once

// Loops that are compiled for each width of vector, and for values in fp32 or in bf16.

#include <ATen/Version.h>
#include <c10/core/ScalarType.h>

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

namespace trainer::cpu_kernels {

/// The floats in a vector. It follows LibTorch's choice, which ATEN_CPU_CAPABILITY can lower.
inline int vector_width() {
  static const int width = [] {
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") {
      return 16;
    }
    return capability == "AVX2" ? 8 : 4;
  }();
  return width;
}

// These take a copy, so that the compiler knows that no store changes what the work has captured.
#ifdef __x86_64__
template <class Work>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma"),
  gnu::flatten]] auto run_on_avx512(Work work) {
  if constexpr (std::invocable<Work>) {
    return work();
  } else {
    return work.template operator()<16>();
  }
}

template <class Work>
[[gnu::target("avx2,fma"), gnu::flatten]] auto run_on_avx2(Work work) {
  if constexpr (std::invocable<Work>) {
    return work();
  } else {
    return work.template operator()<8>();
  }
}
#endif

/// Calls a lambda that is compiled for this processor's vectors. It captures by value, and may take
/// vector_width() as a template argument. Whatever it calls in a loop must be inlined.
template <class Work>
auto vectorized(const Work& work) {
#ifdef __x86_64__
  if (vector_width() == 16) {
    return run_on_avx512(work);
  }
  if (vector_width() == 8) {
    return run_on_avx2(work);
  }
#endif
  if constexpr (std::invocable<Work>) {
    return work();
  } else {
    return work.template operator()<4>();
  }
}

[[gnu::always_inline]] inline float load(float value) { return value; }
[[gnu::always_inline]] inline float load(at::BFloat16 value) {
  return std::bit_cast<float>(std::uint32_t{value.x} << 16U);
}

[[gnu::always_inline]] inline void store(float& place, float value) { place = value; }
/// It rounds as LibTorch does, to the nearest and then to even, but without a branch.
[[gnu::always_inline]] inline void store(at::BFloat16& place, float value) {
  constexpr std::uint32_t kNan = 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  place.x = static_cast<std::uint16_t>(std::isnan(value) ? kNan : rounded);
}

/// Calls `work<float>()` or `work<at::BFloat16>()`.
template <class Work>
auto with_type(at::ScalarType type, const Work& work) {
  return type == at::kBFloat16 ? work.template operator()<at::BFloat16>()
                               : work.template operator()<float>();
}

}  // namespace trainer::cpu_kernels
