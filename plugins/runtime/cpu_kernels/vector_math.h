#pragma once

// Arithmetic without branches or library calls, so that a loop over it becomes vector code.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>

#include "plugins/runtime/cpu_kernels/simd.h"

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

/// Folds the upper half onto the lower one until one lane is left.
template <std::size_t kHalf = kLanes / 2, class Combine>
[[gnu::always_inline]] inline float folded(Lanes& lanes, const Combine& combine) {
#pragma omp simd
  for (std::size_t lane = 0; lane < kHalf; ++lane) {
    lanes[lane] = combine(lanes[lane], lanes[lane + kHalf]);
  }
  if constexpr (kHalf == 1) {
    return lanes[0];
  } else {
    return folded<kHalf / 2>(lanes, combine);
  }
}

/// Combines `term(at)` for each index below `count`, starting from `neutral`.
template <class Term, class Combine>
[[gnu::always_inline]] inline float reduced(std::int64_t count, float neutral, const Term& term,
                                            const Combine& combine) {
  Lanes lanes;
  lanes.fill(neutral);
  float* partial = lanes.data();
  std::int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) {
#pragma omp simd
    for (std::int64_t lane = 0; lane < kLanes; ++lane) {
      partial[lane] = combine(partial[lane], term(first + lane));
    }
  }
  float result = folded(lanes, combine);
  for (; first < count; ++first) {
    result = combine(result, term(first));
  }
  return result;
}

template <class Term>
[[gnu::always_inline]] inline float sum_of(std::int64_t count, const Term& term) {
  return reduced(count, 0, term, [](float sum, float next) { return sum + next; });
}

/// It passes over a NaN.
template <class Value>
[[gnu::always_inline]] inline float largest_of(const Value* values, std::int64_t count) {
  return reduced(
      count, -kInfinity, [=](std::int64_t at) { return load(values[at]); },
      [](float largest, float next) { return next > largest ? next : largest; });
}

}  // namespace trainer::cpu_kernels
