#pragma once

#include <trainer/version.h>

#include <array>
#include <cstdint>
#include <initializer_list>

namespace at {
struct Generator;
}

namespace trainer {

/// A small stream of random numbers (SplitMix64) that is the same with every compiler.
class TRAINER_API Random {
 public:
  /// Different lists of keys give unrelated streams.
  Random(std::initializer_list<std::uint64_t> keys);

  std::uint64_t bits();
  std::int64_t integer_inclusive(std::int64_t low, std::int64_t high);
  /// From `low` up to, but without, `high`.
  double uniform(double low = 0, double high = 1);
  double normal(double mean = 0, double deviation = 1);
  bool chance(double probability);
  /// A generator seeded from this stream, for `torch::randn(shape, random.generator())`. LibTorch
  /// keeps 32 bits of a seed, so among 100,000 generators about one pair is the same.
  at::Generator generator();

 private:
  std::uint64_t state_ = 0;
  [[maybe_unused]] std::array<std::uint64_t, 3> spare_{};  // lets this class grow
};

}  // namespace trainer
