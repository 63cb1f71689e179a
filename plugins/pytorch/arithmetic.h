#pragma once

// Python's arithmetic on sizes: whole numbers, reals and truth values.

#include <ATen/core/ivalue.h>

#include <span>
#include <string_view>

namespace pytorch {

struct Arithmetic {
  std::size_t arity;
  c10::IValue (*apply)(std::span<const c10::IValue> numbers);
};

/// By its name in Python's `operator`, `math` or `torch`, such as "floordiv". Null if unknown.
const Arithmetic* find_arithmetic(std::string_view name);

}  // namespace pytorch
