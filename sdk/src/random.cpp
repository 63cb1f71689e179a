#include <ATen/CPUGeneratorImpl.h>
#include <trainer/random.h>

#include <cmath>
#include <numbers>
#include <stdexcept>

namespace trainer {

Random::Random(std::initializer_list<std::uint64_t> keys) {
  for (const std::uint64_t key : keys) {
    state_ ^= key;
    state_ = bits();
  }
}

std::uint64_t Random::bits() {
  std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
  mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
  mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
  return mixed ^ (mixed >> 31U);
}

std::int64_t Random::integer_inclusive(std::int64_t low, std::int64_t high) {
  if (low > high) {
    throw std::invalid_argument(c10::str("no random integer lies from ", low, " to ", high));
  }
  const auto start = static_cast<std::uint64_t>(low);
  const std::uint64_t count = static_cast<std::uint64_t>(high) - start + 1;
  std::uint64_t drawn = bits();
  if (count != 0) {
    // Rejecting the uneven remainder keeps every result equally likely.
    while (drawn < (0 - count) % count) {
      drawn = bits();
    }
    drawn %= count;
  }
  return static_cast<std::int64_t>(start + drawn);
}

double Random::uniform(double low, double high) {
  return low + ((high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53);
}

double Random::normal(double mean, double deviation) {
  const double radius = std::sqrt(-2 * std::log1p(-uniform()));
  return mean + (deviation * radius * std::cos(uniform(0, 2 * std::numbers::pi)));
}

bool Random::chance(double probability) { return uniform() < probability; }

at::Generator Random::generator() { return at::detail::createCPUGenerator(bits()); }

}  // namespace trainer
