#include "layout.h"

#include <ATen/ATen.h>

#include <nlohmann/json.hpp>

#include "../../common/npy_header.h"
#include "../refuse.h"

namespace data {
namespace {

struct TypeNames {
  std::string_view numpy;
  std::string_view safetensors;
  at::ScalarType type;
};

constexpr auto kArrayTypes = std::to_array<TypeNames>({
    {.numpy = "b1", .safetensors = "BOOL", .type = at::kBool},
    {.numpy = "u1", .safetensors = "U8", .type = at::kByte},
    {.numpy = "u2", .safetensors = "U16", .type = at::kUInt16},
    {.numpy = "u4", .safetensors = "U32", .type = at::kUInt32},
    {.numpy = "u8", .safetensors = "U64", .type = at::kUInt64},
    {.numpy = "i1", .safetensors = "I8", .type = at::kChar},
    {.numpy = "i2", .safetensors = "I16", .type = at::kShort},
    {.numpy = "i4", .safetensors = "I32", .type = at::kInt},
    {.numpy = "i8", .safetensors = "I64", .type = at::kLong},
    {.numpy = "f2", .safetensors = "F16", .type = at::kHalf},
    {.numpy = "f4", .safetensors = "F32", .type = at::kFloat},
    {.numpy = "f8", .safetensors = "F64", .type = at::kDouble},
    {.numpy = "-", .safetensors = "BF16", .type = at::kBFloat16},
    {.numpy = "c8", .safetensors = "C64", .type = at::kComplexFloat},
    {.numpy = "c16", .safetensors = "-", .type = at::kComplexDouble},
});

constexpr int64_t kLengthBytes = 8;

int64_t value_bytes(const Layout& layout) {
  return static_cast<int64_t>(c10::elementSize(layout.type));
}

}  // namespace

int64_t Layout::bytes() const {
  constexpr std::size_t kMaxDimensions = 32;
  constexpr int64_t kMaxBytes = int64_t{1} << 60U;
  // A zero counts as 1, as in strides.
  int64_t span = value_bytes(*this);
  for (const int64_t side : shape) {
    if (side < 0 || side > kMaxBytes / span || shape.size() > kMaxDimensions) {
      refuse("its shape is impossible, or has more than ", kMaxDimensions, " dimensions");
    }
    span *= std::max<int64_t>(side, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : span;
}

void Layout::require_within(int64_t size) const {
  if (offset > size || bytes() > size - offset) {
    refuse("it is truncated: an array of the shape ", c10::IntArrayRef(shape), " needs ", bytes(),
           " bytes, and there are ", std::max<int64_t>(size - offset, 0));
  }
}

at::Tensor Layout::values_of(const at::Tensor& row_bytes) const {
  at::Tensor flat = row_bytes.flatten();
  if (big_endian) {
    flat =
        flat.view({-1, value_bytes(*this) / (c10::isComplexType(type) ? 2 : 1)}).flip(1).flatten();
  }
  std::vector<int64_t> sizes = shape;
  if (!sizes.empty()) {
    sizes.front() = row_bytes.size(0);
  }
  if (flat.numel() == 0) {
    return at::empty(sizes, type);
  }
  return (type == at::kBool ? flat != 0 : flat.view(type)).view(sizes);
}

at::Tensor Layout::view_bytes(const char* base) const {
  std::vector<int64_t> sizes = shape;
  sizes.push_back(value_bytes(*this));
  std::vector<int64_t> strides(sizes.size(), 1);
  int64_t stride = sizes.back();
  for (std::size_t step = 0; step < shape.size(); ++step) {
    const std::size_t dimension = fortran_order ? step : shape.size() - 1 - step;
    strides[dimension] = stride;
    stride *= std::max<int64_t>(shape[dimension], 1);
  }
  return at::from_blob(const_cast<char*>(base + offset), sizes, strides, at::kByte);
}

Layout npy_layout(std::string_view start) {
  if (!start.starts_with(common::kNumpyMagic)) {
    refuse("it is not a NumPy array");
  }
  const auto header = [&] {
    try {
      return common::NpyHeader(start);
    } catch (const std::runtime_error& problem) {
      refuse("it ", problem.what());
    }
  }();
  const std::string code = header.type.substr(std::min<std::size_t>(1, header.type.size()));
  if (code.starts_with('O')) {
    refuse(
        "it holds pickled Python objects, as an array of ragged rows or of mixed types does, and "
        "loading those could run any code\nsave an array of numbers, as with "
        "numpy.stack(rows).astype(\"float32\")");
  }
  const auto* found = std::ranges::find(kArrayTypes, code, &TypeNames::numpy);
  if (found == kArrayTypes.end() || code == "-") {
    refuse("its type is ", in_quotes(header.type),
           ", and must be a plain number; for text and for named columns, use data.Table");
  }
  return {.type = found->type,
          .shape = header.shape,
          .big_endian = header.type.starts_with('>'),
          .fortran_order = header.fortran_order,
          .offset = static_cast<int64_t>(header.bytes)};
}

int64_t safetensors_header_size(std::string_view start) {
  constexpr uint64_t kMaxHeaderBytes = uint64_t{32} << 20U;
  uint64_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), sizeof length);
  return std::ssize(start) > kLengthBytes && start[kLengthBytes] == '{' && length <= kMaxHeaderBytes
             ? kLengthBytes + static_cast<int64_t>(length)
             : 0;
}

std::map<std::string, std::string> safetensors_entries(std::string_view start) {
  const auto size = static_cast<std::size_t>(safetensors_header_size(start));
  if (size == 0 || size > start.size()) {
    refuse("it is truncated");
  }
  // Copying or printing a value that is nested without end would overflow the stack.
  const auto header = nlohmann::json::parse(
      start.substr(kLengthBytes, size - kLengthBytes),
      [](int depth, auto /*event*/, auto& /*value*/) { return depth < 4; },
      /*allow_exceptions=*/false);
  if (!header.is_object()) {
    refuse("its header is damaged");
  }
  std::map<std::string, std::string> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      entries[name] = entry.dump();
    }
  }
  return entries;
}

Layout safetensors_layout(std::string_view start, const std::string& entry) {
  try {
    const auto json = nlohmann::json::parse(entry);
    const auto name = json.at("dtype").get<std::string>();
    const auto* found = std::ranges::find(kArrayTypes, name, &TypeNames::safetensors);
    if (found == kArrayTypes.end() || name == "-") {
      refuse("its type ", in_quotes(name), " is not supported");
    }
    const auto sizes = [&](const char* key) {
      if (!std::ranges::all_of(json.at(key), &nlohmann::json::is_number_unsigned)) {
        refuse("its header is damaged");
      }
      return json.at(key).get<std::vector<int64_t>>();
    };
    const std::vector<int64_t> range = sizes("data_offsets");
    Layout layout{.type = found->type, .shape = sizes("shape")};
    if (range.size() != 2 || range[0] < 0 || range[1] < range[0] || range[1] > INT64_MAX / 2 ||
        range[1] - range[0] != layout.bytes()) {
      refuse("its offsets do not fit its shape");
    }
    layout.offset = safetensors_header_size(start) + range[0];
    return layout;
  } catch (const nlohmann::json::exception&) {
    refuse("its header is damaged");
  }
}

at::Tensor parse_npy(std::string_view bytes) {
  const Layout layout = npy_layout(bytes);
  layout.require_within(std::ssize(bytes));
  return layout.values_of(layout.view_bytes(&bytes.front()).clone(at::MemoryFormat::Contiguous));
}

}  // namespace data
