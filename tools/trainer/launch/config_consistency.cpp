#include "tools/trainer/launch/config_consistency.h"

#include <fmt/ranges.h>

#include "core/config/compare.h"
#include "core/config/parse.h"

namespace trainer::cli {
namespace {

/// Throws on all ranks if any has found a difference.
void throw_if_any_differ(const std::vector<std::string>& differences, const Group& group) {
  for (int rank = 0; const Json& found : group.all_gather(differences)) {
    if (!found.empty()) {
      throw SharedError(fmt::format("rank {} was not started as rank 0 was\n{}", rank,
                                    fmt::join(found.get<std::vector<std::string>>(), "\n")));
    }
    ++rank;
  }
}

std::string value_at(const Value& config, const std::string& key) {
  const Value* value = find_path(config, key);
  return value == nullptr ? "absent" : to_inline_toml(*value);
}

}  // namespace

void check_same_config(const Config& config, const Group& group, Log& log,
                       std::vector<std::string> differences) {
  const std::string first =
      group.all_gather_bytes(group.is_main() ? to_toml(*config.resolved) : "").front();
  const Value theirs = parse_toml(first, "rank 0's config");
  const ConfigChanges changes = compare_configs(theirs, *config.resolved);
  for (const std::string& key : changes.keys) {
    differences.push_back(fmt::format("{} is {}, and on rank 0 {}", key,
                                      value_at(*config.resolved, key), value_at(theirs, key)));
  }
  if (changes.keys.empty() && !changes.allowed.empty()) {
    log.warn(fmt::format("paths differ from rank 0's, and must hold the same data: {}",
                         fmt::join(changes.allowed, "; ")));
  }
  throw_if_any_differ(differences, group);
}

void check_same_task(Task& task, const Config& config, const Group& group, Log& log) {
  const Json own = {{"mode", {task.mode, task.timed_steps}},
                    {"resumes", task.resume_from.exists()}};
  const Json first = group.all_gather(group.is_main() ? own : Json()).front();
  if (task.mode == Mode::kTrain) {
    task.resume_from = first["resumes"] == true ? task.output : RunFolder();
  }
  std::vector<std::string> differences;
  if (first["mode"] != own["mode"] || first["resumes"] != task.resume_from.exists()) {
    differences.emplace_back("it was given another of -V, -R, --dry-run and --time-steps");
  }
  check_same_config(config, group, log, differences);
}

void check_same_plugins(const PluginBuilds& own, const Group& group, Log& log) {
  const Json first = group.all_gather(Json::array({own.versions, own.hashes})).front();
  std::vector<std::string> differences;
  for (const auto& [module, version] : own.versions) {
    const std::string& hash = own.hashes.at(module);
    if (const std::string theirs = first[0].value(module, version); theirs != version) {
      differences.push_back(
          fmt::format(R"(the plugin {} is "{}", and on rank 0 "{}")", module, version, theirs));
    } else if (first[1].value(module, hash) != hash) {
      log.warn(fmt::format("the plugin {} has rank 0's version, and is another build", module));
    }
  }
  throw_if_any_differ(differences, group);
}

}  // namespace trainer::cli
