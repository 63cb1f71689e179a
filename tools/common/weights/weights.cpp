#include "tools/common/weights/weights.h"

#include <set>

#include "core/base/json.h"
#include "core/checkpoint/safetensors.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::cli {
namespace {

const host::WeightsFormat& format_of(std::string_view bytes) {
  std::vector<std::string> descriptions;
  for (const host::WeightsFormat* format : weights_formats()) {
    if (format->recognizes(bytes)) {
      return *format;
    }
    descriptions.push_back(format->description());
  }
  if (bytes.starts_with("version https://git-lfs")) {
    fail("it is only a Git LFS pointer; fetch the file with git lfs pull");
  }
  if (bytes.empty()) {
    fail("it is empty");
  }
  fail("it is {} {}", descriptions.size() > 1 ? "neither" : "not",
       fmt::join(descriptions, " nor "));
}

/// Calls `use` with the file's bytes, and names the file in its errors.
template <class Use>
auto with_bytes_of(const fs::path& path, const Use& use) {
  const MappedFile file(path);
  try {
    return use(file.bytes());
  } catch (const Error& error) {
    fail("cannot read weights from {}: {}", path.string(), error.what());
  }
}

std::vector<StateDict> parse_weights(std::string_view bytes) {
  return format_of(bytes).read(bytes);
}

/// The names of the tensors in each shard.
std::map<std::string, std::vector<std::string>> parse_shard_index(std::string_view text) {
  const nlohmann::json places = parse_object(text).value("weight_map", nlohmann::json());
  if (!places.is_object() || places.empty()) {
    fail("it has no \"weight_map\", as an index of shards does");
  }
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [name, place] : places.items()) {
    const fs::path shard = place.is_string() ? place.get<std::string>() : "";
    if (shard.empty() || shard.is_absolute() || std::ranges::count(shard, "..") > 0) {
      fail("the shard of {} is not a file in the index's folder", name);
    }
    shards[shard].push_back(name);
  }
  return shards;
}

TensorMap read_shards(const fs::path& index) {
  const auto shards = with_bytes_of(index, parse_shard_index);
  for (const auto& entry : shards) {
    if (!fs::exists(index.parent_path() / entry.first)) {
      fail("{} lists the shard {}, which is missing", index.string(), entry.first);
    }
  }
  TensorMap all;
  for (const auto& [shard, names] : shards) {
    const fs::path file = index.parent_path() / shard;
    const TensorMap tensors = with_bytes_of(file, parse_weights).back().tensors;
    for (const std::string& name : names) {
      if (!tensors.contains(name)) {
        fail("the shard {} lacks {}, which its index puts there", file.string(), name);
      }
      all[name] = tensors.at(name);
    }
    // As transformers does, it also takes what the index does not list.
    all.insert(tensors.begin(), tensors.end());
  }
  return all;
}

}  // namespace

std::vector<const host::WeightsFormat*> weights_formats() {
  std::vector formats = {&safetensors_format()};
  std::ranges::copy(runtime_plugins<host::WeightsFormat>(), std::back_inserter(formats));
  return formats;
}

std::vector<StateDict> read_weights(const fs::path& source) {
  const fs::path path = weights_file(source);
  if (is_shard_index(path)) {
    return {{.path = "", .tensors = read_shards(path)}};
  }
  // Through its checkpoint, a file's checksum is verified.
  if (const auto checkpoint = checkpoint_around(path)) {
    const std::string name = fs::canonical(path).lexically_relative(checkpoint->folder()).string();
    if (checkpoint->has(name)) {
      TensorMap tensors = checkpoint->tensors(name);
      // A component's copy of the weights, such as an average, is completed with the model's rest.
      if (name != kWeightsFile) {
        tensors.merge(checkpoint->tensors(kWeightsFile));
      }
      return {{.path = "", .tensors = std::move(tensors)}};
    }
  }
  return with_bytes_of(path, parse_weights);
}

DataInfo read_data_info(const fs::path& source) {
  const fs::path path = weights_file(source);
  if (is_shard_index(path)) {
    return {};
  }
  if (const auto checkpoint = checkpoint_around(path)) {
    return checkpoint->data_info();
  }
  return with_bytes_of(
      path, [](std::string_view bytes) { return data_info_in(format_of(bytes), bytes); });
}

}  // namespace trainer::cli
