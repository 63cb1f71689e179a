#include "token_header.h"

#include <array>
#include <charconv>
#include <map>
#include <stdexcept>
#include <string>

namespace text {
namespace {

constexpr std::string_view kNumpyMagic = "\x93NUMPY";

/// A little-endian number of up to four bytes, or 0 past the end.
uint32_t number_in(std::string_view bytes, std::size_t at, std::size_t size = 4) {
  uint32_t number = 0;
  if (at + size <= bytes.size()) {
    bytes.copy(reinterpret_cast<char*>(&number), size, at);
  }
  return number;
}

/// What stands between `open` and `close` after a key of NumPy's header, which is a Python dict.
std::string_view npy_value(std::string_view dict, std::string_view key, char open, char close) {
  const std::size_t first = dict.find(open, dict.find(':', dict.find(key)));
  const std::size_t end = first == std::string_view::npos ? first : dict.find(close, first + 1);
  if (end == std::string_view::npos) {
    throw std::runtime_error("has a NumPy header that is cut short or damaged");
  }
  return dict.substr(first + 1, end - first - 1);
}

TokenHeader read_npy_header(std::string_view start) {
  const std::size_t length_bytes = number_in(start, kNumpyMagic.size(), 1) == 1 ? 2 : 4;
  const std::size_t length = number_in(start, 8, length_bytes);
  const std::string_view dict = start.substr(std::min(8 + length_bytes, start.size()), length);
  const std::map<std::string_view, c10::ScalarType> types = {
      {"|u1", c10::kByte}, {"<u2", c10::kUInt16}, {"<i2", c10::kShort}, {"<u4", c10::kUInt32},
      {"<i4", c10::kInt},  {"<u8", c10::kUInt64}, {"<i8", c10::kLong}};
  const std::string_view type = npy_value(dict, "descr", '\'', '\'');
  if (!types.contains(type)) {
    throw std::runtime_error("is a NumPy array of the type " + std::string(type.substr(0, 20)) +
                             ", and tokens must be little-endian integers");
  }
  TokenHeader header{.bytes = 8 + length_bytes + length, .type = types.at(type), .count = 1};
  int long_sides = 0;
  for (std::string_view shape = npy_value(dict, "shape", '(', ')'); !shape.empty();) {
    int64_t side = -1;
    const auto parsed = std::from_chars(shape.data(), shape.data() + shape.size(), side);
    if (side < 0 || __builtin_mul_overflow(header.count, side, &header.count)) {
      throw std::runtime_error("has a NumPy header with an impossible shape");
    }
    long_sides += side > 1 ? 1 : 0;
    shape.remove_prefix(static_cast<std::size_t>(parsed.ptr - shape.data()));
    shape.remove_prefix(std::min(shape.find_first_not_of("L, "), shape.size()));
  }
  if (long_sides > 1 && npy_value(dict, "fortran_order", ':', ',').ends_with("True")) {
    throw std::runtime_error(
        "is a NumPy array in Fortran's order; save numpy.ascontiguousarray of it");
  }
  return header;
}

}  // namespace

std::optional<TokenHeader> read_token_header(std::string_view start) {
  if (start.starts_with(kNumpyMagic)) {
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
