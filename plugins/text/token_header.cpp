#include "token_header.h"

#include <array>
#include <map>
#include <stdexcept>
#include <string>

#include "../common/npy_header.h"

namespace text {
namespace {

/// A little-endian number of four bytes, or 0 past the end.
uint32_t number_in(std::string_view bytes, std::size_t at) {
  uint32_t number = 0;
  if (at + sizeof number <= bytes.size()) {
    bytes.copy(reinterpret_cast<char*>(&number), sizeof number, at);
  }
  return number;
}

TokenHeader read_npy_header(std::string_view start) {
  const common::NpyHeader header(start);
  const std::map<std::string_view, c10::ScalarType> types = {
      {"|u1", c10::kByte}, {"<u2", c10::kUInt16}, {"<i2", c10::kShort}, {"<u4", c10::kUInt32},
      {"<i4", c10::kInt},  {"<u8", c10::kUInt64}, {"<i8", c10::kLong}};
  if (!types.contains(header.type)) {
    throw std::runtime_error("is a NumPy array of the type " + header.type +
                             ", and tokens must be little-endian integers");
  }
  if (header.fortran_order &&
      std::ranges::count_if(header.shape, [](int64_t side) { return side > 1; }) > 1) {
    throw std::runtime_error(
        "is a NumPy array in Fortran's order; save numpy.ascontiguousarray of it");
  }
  return {.bytes = header.bytes, .type = types.at(header.type), .count = header.count};
}

}  // namespace

std::optional<TokenHeader> read_token_header(std::string_view start) {
  if (start.starts_with(common::kNumpyMagic)) {
    return read_npy_header(start);
  }
  // llm.c's headers are 256 integers: a magic number, a version, and the number of tokens.
  constexpr std::size_t kHeaderBytes = 1024;
  constexpr uint32_t kGpt2Tokens = 20240520;
  constexpr uint32_t kLlama3Tokens = 20240801;
  constexpr std::array<uint32_t, 4> kOtherFiles = {20240326, 20240328, 20240522, 20240803};
  const uint32_t magic = number_in(start, 0);
  const uint32_t version = number_in(start, 4);
  if ((magic == kGpt2Tokens && version == 1) || (magic == kLlama3Tokens && version == 7)) {
    return TokenHeader{.bytes = kHeaderBytes,
                       .type = magic == kGpt2Tokens ? c10::kUInt16 : c10::kUInt32,
                       .count = number_in(start, 8)};
  }
  if (magic == kGpt2Tokens || magic == kLlama3Tokens) {
    throw std::runtime_error("has llm.c's header in the unknown version " +
                             std::to_string(version));
  }
  if (std::ranges::count(kOtherFiles, magic) > 0) {
    throw std::runtime_error(
        "is a model, a tokenizer or a benchmark of llm.c, and not a file of tokens");
  }
  return std::nullopt;
}

}  // namespace text
