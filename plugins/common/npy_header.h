#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace common {

constexpr std::string_view kNumpyMagic = "\x93NUMPY";

/// The start of a .npy file. Its errors complete a sentence that starts with the file's name.
struct NpyHeader {
  /// Where the values start.
  std::size_t bytes = 0;
  /// Such as "<f4". It is "structured" for an array of records.
  std::string type;
  bool fortran_order = false;
  std::vector<int64_t> shape;
  int64_t count = 1;

  explicit NpyHeader(std::string_view start) {
    const std::size_t length_bytes = start.substr(0, 7).ends_with('\1') ? 2 : 4;
    uint32_t length = 0;
    start.substr(std::min<std::size_t>(8, start.size()))
        .copy(reinterpret_cast<char*>(&length), length_bytes);
    bytes = 8 + length_bytes + length;
    const std::string_view dict = start.substr(std::min(8 + length_bytes, start.size()), length);
    type = between(dict, "descr", ':', '\'').find('[') == std::string_view::npos
               ? between(dict, "descr", '\'', '\'').substr(0, 20)
               : "structured";
    fortran_order = between(dict, "fortran_order", ':', 'e').find("Tru") != std::string_view::npos;
    for (std::string_view sides = between(dict, "shape", '(', ')'); !sides.empty();) {
      int64_t side = -1;
      const auto parsed = std::from_chars(sides.data(), sides.data() + sides.size(), side);
      if (side < 0 || __builtin_mul_overflow(count, side, &count)) {
        throw std::runtime_error("has a NumPy header with an impossible shape");
      }
      shape.push_back(side);
      sides.remove_prefix(static_cast<std::size_t>(parsed.ptr - sides.data()));
      sides.remove_prefix(std::min(sides.find_first_not_of("L, "), sides.size()));
    }
  }

 private:
  /// What stands between `open` and `close` after a key of the header, which is a Python dict.
  static std::string_view between(std::string_view dict, std::string_view key, char open,
                                  char close) {
    const std::size_t first = dict.find(open, dict.find(':', dict.find(key)));
    const std::size_t end = first == std::string_view::npos ? first : dict.find(close, first + 1);
    if (end == std::string_view::npos) {
      throw std::runtime_error("has a NumPy header that is cut short or damaged");
    }
    return dict.substr(first + 1, end - first - 1);
  }
};

}  // namespace common
