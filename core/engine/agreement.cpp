#include "core/engine/agreement.h"

#include <fmt/ranges.h>

#include "core/base/error.h"
#include "core/checkpoint/manifest.h"
#include "core/config/compare.h"
#include "core/config/parse.h"
#include "core/plugin/catalog.h"

namespace trainer::core {
namespace {

Json describe_plugins(const Catalog& catalog) {
  Json plugins = Json::object();
  for (const Library* library : catalog.loaded()) {
    Checksum checksum;
    checksum.add(MappedFile(library->file).bytes());
    plugins[library->stamp.modules.front()] = {{"version", library->stamp.version},
                                               {"crc", checksum.crc}};
  }
  return plugins;
}

std::string value_at(const Value& config, const std::string& key) {
  const Value* value = find_path(config, key);
  return value == nullptr ? "absent" : to_inline_toml(*value);
}

}  // namespace

void agree(Task& task, const Config& config, const Catalog& catalog, const Group& group, Log& log) {
  const Json own = {{"mode", task.mode},
                    {"resumes", task.resume_from.exists()},
                    {"config", to_toml(*config.resolved)},
                    {"plugins", describe_plugins(catalog)}};
  const Json first = group.exchange(group.is_main() ? own : Json()).front();
  if (task.mode == Mode::kTrain) {
    task.resume_from = first["resumes"] == true ? task.output : RunFolder{};
  }

  std::vector<std::string> differences;
  if (first["mode"] != own["mode"] || first["resumes"] != task.resume_from.exists()) {
    differences.emplace_back("it was given another of -V, -R and --dry-run");
  }
  const Value theirs = parse_toml(first["config"].get<std::string>(), "rank 0's config");
  const ConfigChanges changes = compare_configs(theirs, *config.resolved);
  for (const std::string& key : changes.keys) {
    differences.push_back(fmt::format("{} is {}, and on rank 0 {}", key,
                                      value_at(*config.resolved, key), value_at(theirs, key)));
  }
  if (changes.keys.empty() && !changes.allowed.empty()) {
    log.warn(fmt::format("paths differ from rank 0's, and must hold the same data: {}",
                         fmt::join(changes.allowed, "; ")));
  }
  for (const auto& [module, plugin] : own["plugins"].items()) {
    const Json other = first["plugins"].value(module, plugin);
    if (other["version"] != plugin["version"]) {
      differences.push_back(fmt::format("the plugin {} is {}, and on rank 0 {}", module,
                                        dump(plugin["version"]), dump(other["version"])));
    } else if (other != plugin) {
      log.warn(fmt::format("the plugin {} has rank 0's version, and is another build", module));
    }
  }

  for (int rank = 0; const Json& found : group.exchange(differences)) {
    if (!found.empty()) {
      throw SharedError(fmt::format("rank {} was not started as rank 0 was\n{}", rank,
                                    fmt::join(found.get<std::vector<std::string>>(), "\n")));
    }
    ++rank;
  }
}

}  // namespace trainer::core
