#include "arithmetic.h"

#include <cmath>
#include <map>

namespace pytorch {
namespace {

using c10::IValue;
using Numbers = std::span<const IValue>;
/// It holds every int64_t exactly, so one formula serves whole numbers and reals.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64);

Wide widen(const IValue& number) {
  return number.isDouble() ? static_cast<Wide>(number.toDouble())
                           : static_cast<Wide>(number.toScalar().toLong());
}

IValue whole(Wide value) {
  TORCH_CHECK(value >= INT64_MIN && value <= INT64_MAX, "a size is too large, or divided by zero");
  return static_cast<int64_t>(value);
}

IValue real(Wide value) { return static_cast<double>(value); }

/// Whole if all operands are.
IValue like(Numbers operands, Wide value) {
  return std::ranges::any_of(operands, &IValue::isDouble) ? real(value) : whole(value);
}

template <class Function>
IValue binary(Numbers x) {
  const auto result = Function{}(widen(x[0]), widen(x[1]));
  if constexpr (std::is_same_v<decltype(result), const bool>) {
    return result;
  } else {
    return like(x, result);
  }
}

template <class Function>
IValue bitwise(Numbers x) {
  const int64_t result = Function{}(x[0].toScalar().toLong(), x[1].toScalar().toLong());
  return x[0].isBool() && x[1].isBool() ? IValue(result != 0) : IValue(result);
}

Wide floor_quotient(Numbers x) { return std::floor(widen(x[0]) / widen(x[1])); }

IValue power(Numbers x) {
  const Wide result = std::pow(widen(x[0]), widen(x[1]));
  return widen(x[1]) < 0 ? real(result) : like(x, result);
}

}  // namespace

const Arithmetic* find_arithmetic(std::string_view name) {
  // NOLINTBEGIN(modernize-use-designated-initializers): a table
  static const std::map<std::string_view, Arithmetic> known = {
      {"add", {2, binary<std::plus<>>}},
      {"sub", {2, binary<std::minus<>>}},
      {"mul", {2, binary<std::multiplies<>>}},
      {"eq", {2, binary<std::equal_to<>>}},
      {"ne", {2, binary<std::not_equal_to<>>}},
      {"lt", {2, binary<std::less<>>}},
      {"le", {2, binary<std::less_equal<>>}},
      {"gt", {2, binary<std::greater<>>}},
      {"ge", {2, binary<std::greater_equal<>>}},
      {"and_", {2, bitwise<std::bit_and<>>}},
      {"or_", {2, bitwise<std::bit_or<>>}},
      {"pow", {2, power}},
      {"truediv",
       {2,
        [](Numbers x) {
          return IValue(real(widen(x[0])).toDouble() / real(widen(x[1])).toDouble());
        }}},
      {"floordiv", {2, [](Numbers x) { return like(x, floor_quotient(x)); }}},
      {"mod",
       {2, [](Numbers x) { return like(x, widen(x[0]) - (floor_quotient(x) * widen(x[1]))); }}},
      {"lshift", {2, [](Numbers x) { return whole(widen(x[0]) * std::exp2(widen(x[1]))); }}},
      {"rshift",
       {2, [](Numbers x) { return whole(std::floor(widen(x[0]) / std::exp2(widen(x[1])))); }}},
      {"max", {2, [](Numbers x) { return like(x, std::max(widen(x[0]), widen(x[1]))); }}},
      {"min", {2, [](Numbers x) { return like(x, std::min(widen(x[0]), widen(x[1]))); }}},
      {"neg", {1, [](Numbers x) { return like(x, -widen(x[0])); }}},
      {"pos", {1, [](Numbers x) { return x[0]; }}},
      {"abs", {1, [](Numbers x) { return like(x, std::abs(widen(x[0]))); }}},
      {"not", {1, [](Numbers x) { return IValue(widen(x[0]) == 0); }}},
      {"int", {1, [](Numbers x) { return whole(widen(x[0])); }}},
      {"trunc", {1, [](Numbers x) { return whole(widen(x[0])); }}},
      {"floor", {1, [](Numbers x) { return whole(std::floor(widen(x[0]))); }}},
      {"ceil", {1, [](Numbers x) { return whole(std::ceil(widen(x[0]))); }}},
      {"float", {1, [](Numbers x) { return real(widen(x[0])); }}},
      {"sqrt", {1, [](Numbers x) { return IValue(std::sqrt(real(widen(x[0])).toDouble())); }}},
      {"ite", {3, [](Numbers x) { return widen(x[0]) != 0 ? x[1] : x[2]; }}}};
  // NOLINTEND(modernize-use-designated-initializers)
  const auto found = known.find(name);
  return found == known.end() ? nullptr : &found->second;
}

}  // namespace pytorch
