#include "core/checkpoint/safetensors.h"

#include <ATen/ATen.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/base/error.h"
#include "core/base/json.h"

namespace trainer::core {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

using TypeName = std::pair<std::string_view, at::ScalarType>;
constexpr auto kTypeNames = std::to_array<TypeName>({
    {"F64", at::kDouble},
    {"F32", at::kFloat},
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"I64", at::kLong},
    {"I32", at::kInt},
    {"I16", at::kShort},
    {"I8", at::kChar},
    {"U64", at::kUInt64},
    {"U32", at::kUInt32},
    {"U16", at::kUInt16},
    {"U8", at::kByte},
    {"BOOL", at::kBool},
    {"C64", at::kComplexFloat},
    {"F8_E4M3", at::kFloat8_e4m3fn},
    {"F8_E5M2", at::kFloat8_e5m2},
});
constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::string_view kMetadata = "__metadata__";

struct Entry {
  std::string name;
  at::ScalarType type;
  std::vector<std::int64_t> shape;
  std::pair<std::int64_t, std::int64_t> range;
};

std::vector<std::int64_t> integer_list(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::ranges::all_of(*list, [](const auto& item) { return item.is_number_integer(); })) {
    fail("a tensor's \"{}\" is not a list of integers", key);
  }
  return list->get<std::vector<std::int64_t>>();
}

Entry read_entry(const std::string& name, const nlohmann::json& json) {
  const auto offsets = integer_list(json, "data_offsets");
  const auto type_name = json.value("dtype", nlohmann::json());
  const auto* type = std::ranges::find(
      kTypeNames, type_name.is_string() ? type_name.get<std::string>() : "", &TypeName::first);
  if (type == kTypeNames.end()) {
    fail("the tensor \"{}\" has an unknown type", name);
  }
  auto shape = integer_list(json, "shape");
  const auto size =
      host::checked_numel(shape) * static_cast<std::int64_t>(c10::elementSize(type->second));
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0] ||
      offsets[1] - offsets[0] != size) {
    fail("the tensor \"{}\" has offsets that do not fit its shape", name);
  }
  return {.name = name,
          .type = type->second,
          .shape = std::move(shape),
          .range = {offsets[0], offsets[1]}};
}

/// Takes the header off the start of `bytes`.
nlohmann::json take_header(std::string_view& bytes) {
  if (!safetensors_format().recognizes(bytes)) {
    fail("it is not a safetensors file");
  }
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  bytes.remove_prefix(kLengthBytes);
  if (length > kMaxSafetensorsHeader) {
    fail("its header is past the limit of {} MiB", kMaxSafetensorsHeader >> 20U);
  }
  if (length > bytes.size()) {
    fail("it is truncated");
  }
  return parse_object(std::exchange(bytes, bytes.substr(length)).substr(0, length));
}

class SafetensorsFormat : public host::WeightsFormat {
 public:
  std::string description() const override { return "a safetensors file"; }
  std::vector<std::string> extensions() const override { return {".safetensors"}; }

  bool recognizes(std::string_view bytes) const override {
    return bytes.size() > kLengthBytes && bytes[kLengthBytes] == '{';
  }
  std::vector<StateDict> read(std::string_view bytes) const override {
    return {{.path = "", .tensors = parse_safetensors(bytes)}};
  }
  std::string read_metadata(std::string_view bytes, const std::string& name) const override {
    const nlohmann::json texts = take_header(bytes).value(kMetadata, nlohmann::json::object());
    return texts.contains(name) && texts[name].is_string() ? texts[name].get<std::string>() : "";
  }
  void write(const TensorMap& tensors, const host::Metadata& metadata,
             const host::ByteWriter& output) const override {
    write_safetensors(tensors, output, metadata);
  }
};

}  // namespace

const host::WeightsFormat& safetensors_format() {
  static const SafetensorsFormat format;
  return format;
}

bool fits_safetensors(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided &&
         std::ranges::count(kTypeNames, tensor.scalar_type(), &TypeName::second) > 0;
}

void write_safetensors(const TensorMap& tensors, const host::ByteWriter& write,
                       const host::Metadata& metadata) {
  // Widest elements first, which keeps every tensor aligned.
  std::vector<std::pair<std::string, at::Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater{},
                           [](const auto& entry) { return entry.second.element_size(); });
  nlohmann::json header = {{kMetadata, {{"format", "pt"}}}};
  header[kMetadata].update(metadata);
  std::size_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const auto* type = std::ranges::find(kTypeNames, tensor.scalar_type(), &TypeName::second);
    if (type == kTypeNames.end() || name == kMetadata) {
      fail("safetensors cannot hold \"{}\", a tensor of {}", name,
           c10::toString(tensor.scalar_type()));
    }
    header[name] = {{"dtype", type->first},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{text.size()});
  write({length.data(), length.size()});
  write(text);
  for (const auto& entry : ordered) {
    write(bytes_of(entry.second.detach().cpu().resolve_conj().resolve_neg().contiguous()));
  }
}

TensorMap parse_safetensors(std::string_view bytes) {
  const nlohmann::json header = take_header(bytes);
  std::vector<Entry> entries;
  for (const auto& [name, json] : header.items()) {
    if (name != kMetadata) {
      entries.push_back(read_entry(name, json));
    }
  }
  std::ranges::sort(entries, {}, &Entry::range);
  TensorMap tensors;
  std::int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.range.first != end) {
      fail("its tensors overlap, or have gaps between them");
    }
    end = entry.range.second;
    if (end > std::ssize(bytes)) {
      fail("it is truncated");
    }
    const std::string_view data(bytes.begin() + entry.range.first, bytes.begin() + end);
    tensors[entry.name] = tensor_from_bytes(data, entry.type).view(entry.shape);
  }
  if (end != std::ssize(bytes)) {
    fail("it has bytes after its last tensor");
  }
  return tensors;
}

}  // namespace trainer::core
