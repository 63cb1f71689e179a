#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace text {

/// What the header of a file of tokens says.
struct TokenHeader {
  std::size_t bytes = 0;
  c10::ScalarType type = c10::kUInt16;
  int64_t count = 0;
};

/// Reads NumPy's or llm.c's header from the start of a file, if it has one. Throws a
/// std::runtime_error that completes "FILE ..." if the header is not one of tokens.
std::optional<TokenHeader> read_token_header(std::string_view start);

}  // namespace text
