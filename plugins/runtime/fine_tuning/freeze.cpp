#include <fnmatch.h>

#include <set>

#include "plugins/runtime/fine_tuning/features.h"
#include "sdk/host/error.h"

namespace trainer::fine_tuning {
namespace {

/// Of the patterns that match any of a tensor's names, the last one decides.
std::set<const void*> frozen_tensors(const NamedTensors& weights,
                                     const std::vector<std::string>& patterns) {
  std::set<const void*> frozen;
  for (const std::string& pattern : patterns) {
    const bool excepts = pattern.starts_with('!');
    bool has_matched = false;
    for (const auto& [name, tensor] : weights) {
      if (::fnmatch(pattern.c_str() + (excepts ? 1 : 0), name.c_str(), 0) == 0) {
        has_matched = true;
        frozen.erase(tensor.unsafeGetTensorImpl());
        if (!excepts) {
          frozen.insert(tensor.unsafeGetTensorImpl());
        }
      }
    }
    if (!has_matched && !weights.empty()) {
      host::fail(
          "trainer.train.freeze: \"{}\" matches nothing; the names are like \"{}\", "
          "and * stands for any text",
          pattern, weights.front().first);
    }
  }
  if (frozen.empty() && !weights.empty()) {
    host::fail(R"(trainer.train.freeze: the patterns freeze nothing; to freeze all but )"
               R"(some, put "*" first, as in ["*", "!fc.*"])");
  }
  return frozen;
}

std::string owner_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

}  // namespace

host::ForwardMode freeze(const host::ModelTensors& model,
                         const std::vector<std::string>& patterns) {
  const auto frozen = frozen_tensors(model.weights, patterns);
  std::map<std::string, bool> is_wholly_frozen;
  for (const auto& [name, parameter] : model.parameters) {
    const bool is_frozen = frozen.contains(parameter.unsafeGetTensorImpl());
    is_wholly_frozen.try_emplace(owner_of(name), true).first->second &= is_frozen;
    if (is_frozen) {
      parameter.requires_grad_(false);
    }
  }
  NamedTensors buffers = model.buffers;
  std::erase_if(buffers, [&](const auto& buffer) {
    return !frozen.contains(buffer.second.unsafeGetTensorImpl()) &&
           !is_wholly_frozen[owner_of(buffer.first)];
  });
  return buffers.empty() ? host::ForwardMode() : freeze_statistics(buffers);
}

}  // namespace trainer::fine_tuning
