#pragma once

// Arithmetic without branches or library calls, so that a loop over it becomes vector code.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>

/// Compiles a function for AVX-512, for AVX2 and for any processor. The loader picks one.
#ifdef __x86_64__
#define TRAINER_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define TRAINER_VECTORIZED
#endif

namespace trainer::cpu_kernels {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Partial sums. Their number fixes the order of additions, whatever the vectors' width.
constexpr std::int64_t kLanes = 32;
using Lanes = std::array<float, kLanes>;

/// e^x is power * (1 + fraction). Apart, they keep e^x - 1 accurate near zero.
struct Exponential {
  static constexpr float kLowest = -87;
  static constexpr float kHighest = 88;

  float power;
  float fraction;

  [[gnu::always_inline]] static Exponential of(float x) {
    // These comparisons let a NaN through.
    x = x < kLowest ? kLowest : x;
    x = x > kHighest ? kHighest : x;
    // Adding it rounds to an integer, which is then in the lowest bits.
    constexpr float kRounder = 0x1.8p23F;
    // ln 2 in two parts, the first so short that its multiples are exact.
    constexpr float kLogHigh = 2839.F / 4096;
    constexpr auto kLogLow = static_cast<float>(std::numbers::ln2 - kLogHigh);
    const float shifted = (x * std::numbers::log2e_v<float>)+kRounder;
    const float whole = shifted - kRounder;
    const float rest = x - (whole * kLogHigh) - (whole * kLogLow);
    float series = (1.F / 720) + (rest * (1.F / 5040));
    series = (1.F / 120) + (rest * series);
    series = (1.F / 24) + (rest * series);
    series = (1.F / 6) + (rest * series);
    series = (1.F / 2) + (rest * series);
    return {.power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127U) << 23U),
            .fraction = rest + (rest * rest * series)};
  }
};

[[gnu::always_inline]] inline float exp_of(float x) {
  const Exponential parts = Exponential::of(x);
  const float value = parts.power + (parts.power * parts.fraction);
  const float large = x > Exponential::kHighest ? kInfinity : value;
  return x < Exponential::kLowest ? 0 : large;
}

[[gnu::always_inline]] inline float sigmoid_of(float x) { return 1 / (1 + exp_of(-x)); }

[[gnu::always_inline]] inline float tanh_of(float x) {
  const Exponential parts = Exponential::of(2 * x);
  const float less_one = (parts.power - 1) + (parts.power * parts.fraction);
  return less_one / (less_one + 2);
}

[[gnu::always_inline]] inline float total_of(Lanes lanes) {
  for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
    for (std::size_t lane = 0; lane < half; ++lane) {
      lanes[lane] += lanes[lane + half];
    }
  }
  return lanes[0];
}

[[gnu::always_inline]] inline float dot_of(const float* left, const float* right,
                                           std::int64_t count) {
  Lanes sums{};
  for (; count >= kLanes; count -= kLanes, left += kLanes, right += kLanes) {
#pragma omp simd
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      sums[lane] += left[lane] * right[lane];
    }
  }
  float sum = total_of(sums);
  for (std::int64_t at = 0; at < count; ++at) {
    sum += left[at] * right[at];
  }
  return sum;
}

}  // namespace trainer::cpu_kernels
