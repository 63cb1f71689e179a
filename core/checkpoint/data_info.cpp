#include "core/checkpoint/data_info.h"

#include "core/base/error.h"
#include "core/base/json.h"

namespace trainer::core {
namespace {

constexpr const char* kClassNamesKey = "class_names";
constexpr const char* kPreprocessingKey = "preprocessing";
constexpr const char* kSizesKey = "data_sizes";
/// Escaped once more, this still fits the header of a safetensors file.
constexpr std::size_t kMaxDataInfoBytes = std::size_t{15} << 20U;

template <class T>
T parse_entry(const std::string& text) {
  try {
    return text.empty() ? T{} : parse_object(fmt::format(R"({{"it":{}}})", text)).at("it").get<T>();
  } catch (const std::exception&) {
    return {};  // Another program may use the same key in a way of its own.
  }
}

}  // namespace

host::Metadata to_metadata(const DataInfo& info) {
  host::Metadata metadata = {
      {kClassNamesKey, info.class_names.empty() ? "" : dump(info.class_names)},
      {kPreprocessingKey, info.preprocessing},
      {kSizesKey, info.sizes.empty() ? "" : dump(info.sizes)}};
  if (metadata[kClassNamesKey].size() + info.preprocessing.size() > kMaxDataInfoBytes) {
    fail("the names of the classes{} are past the limit of {} MiB",
         info.preprocessing.empty() ? "" : " and categories", kMaxDataInfoBytes >> 20U);
  }
  std::erase_if(metadata, [](const auto& entry) { return entry.second.empty(); });
  return metadata;
}

DataInfo data_info_in(const host::WeightsFormat& format, std::string_view bytes) {
  return {.class_names = parse_entry<ClassNames>(format.read_metadata(bytes, kClassNamesKey)),
          .preprocessing = format.read_metadata(bytes, kPreprocessingKey),
          .sizes = parse_entry<decltype(DataInfo::sizes)>(format.read_metadata(bytes, kSizesKey))};
}

}  // namespace trainer::core
