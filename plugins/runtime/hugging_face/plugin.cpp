#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "plugins/runtime/hugging_face/cache.h"

namespace trainer::hugging_face {
namespace {

using Names = std::vector<std::string>;

struct Wanted {
  /// The model needs one of these, and the first is preferred.
  Names main;
  Names optional;
};

Wanted files_of(HubFiles files) {
  if (files == HubFiles::kWeights) {
    return {.main = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                     "pytorch_model.bin.index.json", "adapter_model.safetensors"},
            .optional = {"config.json", "generation_config.json", "adapter_config.json"}};
  }
  return {.main = {"tokenizer.json", "tokenizer.model"},
          .optional = {"tokenizer_config.json", "chat_template.jinja", "special_tokens_map.json"}};
}

std::string get_first(Snapshot& snapshot, const Names& files) {
  try {
    for (const std::string& file : files) {
      if (snapshot.get(file)) {
        return file;
      }
    }
  } catch (const Unreachable&) {
    const auto cached =
        std::ranges::find_if(files, std::bind_front(&Snapshot::is_cached, &snapshot));
    if (cached == files.end()) {
      throw;
    }
    return *cached;
  }
  host::fail("there is no such model, or it has none of {}\ncheck the name",
             fmt::join(files, ", "));
}

void get_shards(Snapshot& snapshot, const std::string& index) {
  const auto json = nlohmann::json::parse(std::ifstream(snapshot.folder() / index));
  std::set<std::string> shards;
  for (const nlohmann::json& shard : json.at("weight_map")) {
    shards.insert(shard.get<std::string>());
  }
  for (const std::string& shard : shards) {
    if (shard.empty() || shard.starts_with('.') ||
        shard.find_first_of(std::string("/\0", 2)) != std::string::npos || !snapshot.get(shard)) {
      host::fail("{} lists the shard {}, which is no file beside it", index, shard);
    }
  }
}

class Hub : public host::HubPlugin {
 public:
  fs::path fetch(const host::HubName& name, HubFiles files,
                 const host::HubListener& listener) const override {
    Snapshot snapshot(name, listener);
    const Wanted wanted = files_of(files);
    if (const std::string main = get_first(snapshot, wanted.main); main.ends_with(".index.json")) {
      get_shards(snapshot, main);
    }
    // transformers may have filled the cache without asking for all of these.
    for (const std::string& file : wanted.optional) {
      try {
        snapshot.get(file);
      } catch (const Unreachable& error) {
        if (file == "config.json" || file == "tokenizer_config.json" ||
            file == "chat_template.jinja") {
          listener.on_warning(fmt::format("going on without {} of {}, if it has one: {}", file,
                                          name.repository, error.what()));
        }
        break;
      }
    }
    return snapshot.folder();
  }
};

}  // namespace
}  // namespace trainer::hugging_face

TRAINER_RUNTIME_PLUGIN(hubs, trainer::hugging_face::Hub)
