#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

namespace data {

/// How an array's values lie in a file.
struct Layout {
  at::ScalarType type = at::kByte;
  std::vector<int64_t> shape;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t offset = 0;

  /// Throws if the shape is impossible.
  int64_t bytes() const;
  /// Throws unless the values end within `size` bytes.
  void require_within(int64_t size) const;
  /// From the bytes of whole rows in C order, to their values.
  at::Tensor values_of(const at::Tensor& row_bytes) const;
  /// The array at `base` + `offset` as bytes, with one more dimension for those of each value.
  at::Tensor view_bytes(const char* base) const;
};

/// These throw BadData. `start` is the file from its first byte to at least its header's end.
Layout npy_layout(std::string_view start);
/// The size of a safetensors file's header, from its first bytes; or 0 for another kind of file.
int64_t safetensors_header_size(std::string_view start);
/// The names of the tensors, each with its entry of the header, for `safetensors_layout`.
std::map<std::string, std::string> safetensors_entries(std::string_view start);
Layout safetensors_layout(std::string_view start, const std::string& entry);

/// The array of a whole .npy file.
at::Tensor parse_npy(std::string_view bytes);

}  // namespace data
