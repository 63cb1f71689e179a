#include "tools/trainer/compare/comparison.h"

#include <set>

#include "core/config/parse.h"
#include "core/config/settings.h"
#include "core/log/run_folder.h"
#include "sdk/host/definition.h"
#include "tools/trainer/rank/terminal.h"

namespace trainer::cli {
namespace {

using FlatConfig = std::map<std::string, Value>;

/// The folder that -V writes has no config.
bool is_run(const RunFolder& folder) {
  std::error_code ignored;
  return fs::exists(folder.metrics(), ignored) &&
         (fs::exists(folder.config(), ignored) || fs::exists(folder.summary(), ignored));
}

void collect_runs(const fs::path& folder, std::set<fs::path>& seen, std::vector<fs::path>& runs) {
  // Links may lead in a circle, and a live run's folders come and go.
  std::error_code problem;
  if (!seen.insert(fs::canonical(folder, problem)).second || problem) {
    return;
  }
  if (is_run(RunFolder(folder))) {
    runs.push_back(folder.has_filename() ? folder : folder.parent_path());
    return;
  }
  std::set<fs::path> inner;
  for (const auto& entry : fs::directory_iterator(folder, problem)) {
    if (std::error_code ignored; entry.is_directory(ignored)) {
      inner.insert(entry);
    }
  }
  if (problem) {
    print_warning(fmt::format("cannot look into {}: {}", folder.string(), problem.message()));
  }
  for (const fs::path& each : inner) {
    collect_runs(each, seen, runs);
  }
}

void flatten(const Value& table, const std::string& path, FlatConfig& settings) {
  for (const Value& item : table.items) {
    if (item.is_table()) {
      flatten(item, join_path(path, item.key), settings);
    } else {
      settings.emplace(join_path(path, item.key), item);
    }
  }
}

/// A run of an earlier release lacks the core's newer keys, and behaved as their defaults do.
void add_newer_keys(const detail::Field& schema, Value& table) {
  for (const detail::Field& field : schema.children) {
    const bool has_keys =
        field.type == detail::Type::kTable || field.type == detail::Type::kComponent;
    if (Value* own = table.find(field.name); own != nullptr && has_keys) {
      add_newer_keys(field, *own);
    } else if (own == nullptr && table.is_table() && !has_keys) {
      table.set(field.name, field.fallback);
    }
  }
}

void read_config(ComparedRun& run, const detail::Field& schema) {
  const fs::path file = RunFolder(run.folder).config();
  if (fs::exists(file)) {
    Value config = parse_toml(read_file(file, kMaxConfigBytes), file.string());
    add_newer_keys(schema, config);
    flatten(config, "", run.settings);
    const Value* higher = find_path(config, "trainer.validation.save_max_metric_score");
    run.higher_is_better = higher != nullptr && higher->boolean;
  }
}

void read_summary(ComparedRun& run) {
  constexpr std::size_t kMaxBytes = std::size_t{16} << 20U;
  const fs::path file = RunFolder(run.folder).summary();
  if (!fs::exists(file)) {
    return;
  }
  const nlohmann::json summary = parse_object(read_file(file, kMaxBytes));
  for (auto [key, text] :
       {std::pair{"status", &run.status}, {"error", &run.error}, {"monitor", &run.monitor}}) {
    if (summary.contains(key) && summary[key].is_string()) {
      *text = summary[key];
    }
  }
  for (auto [key, number] : {std::pair{"best_score", &run.best},
                             {"best_step", &run.best_step},
                             {"steps", &run.steps},
                             {"world_size", &run.world_size},
                             {"samples_per_second", &run.samples_per_second}}) {
    if (summary.contains(key) && summary[key].is_number()) {
      *number = summary[key].get<double>();
    }
  }
}

ComparedRun read_run(const fs::path& folder, const detail::Field& schema) {
  ComparedRun run{.folder = folder, .status = "unknown"};
  try {
    read_summary(run);
  } catch (const Error& error) {
    print_warning(
        fmt::format("cannot read {}: {}", RunFolder(folder).summary().string(), error.what()));
  }
  try {
    read_config(run, schema);
  } catch (const Error& error) {
    // Nothing else says whether a higher score is better.
    run.best.reset();
    print_warning(fmt::format("{} is not ranked: {}", folder.string(), error.what()));
  }
  return run;
}

void rank_runs(std::vector<ComparedRun>& runs) {
  const auto measure = [](const ComparedRun& run) {
    return fmt::format("the {} {}", run.higher_is_better ? "highest" : "lowest", run.monitor);
  };
  std::map<std::string, int> counts;
  for (const ComparedRun& run : runs) {
    if (run.best) {
      ++counts[measure(run)];
    }
  }
  if (counts.size() > 1) {
    print_warning(fmt::format("the runs monitor different scores, and are ranked apart: by {}",
                              fmt::join(std::views::keys(counts), ", and by ")));
  }
  std::ranges::stable_sort(runs, {}, [&](const ComparedRun& run) {
    return run.best ? std::tuple(-counts.at(measure(run)), measure(run),
                                 run.higher_is_better ? -*run.best : *run.best)
                    : std::tuple(0, std::string(), 0.0);
  });
}

void name_runs(std::vector<ComparedRun>& runs) {
  const auto whole = [](const ComparedRun& run) {
    const fs::path path = fs::absolute(run.folder).lexically_normal();
    return path.has_filename() ? path : path.parent_path();
  };
  fs::path common = whole(runs.front()).parent_path();
  for (const ComparedRun& run : runs) {
    while (*whole(run).parent_path().lexically_relative(common).begin() == "..") {
      common = common.parent_path();
    }
  }
  for (ComparedRun& run : runs) {
    run.name = whole(run).lexically_relative(common);
  }
}

std::vector<std::string> differing_keys(const std::vector<ComparedRun>& runs) {
  std::map<std::string, std::map<std::string, std::size_t>> counts;
  std::size_t configs = 0;
  for (const ComparedRun& run : runs) {
    configs += run.settings.empty() ? 0 : 1;
    for (const auto& [key, value] : run.settings) {
      ++counts[key][to_inline_toml(value)];
    }
  }
  std::vector<std::string> keys;
  for (const auto& [key, values] : counts) {
    if (values.begin()->second != configs) {
      keys.push_back(key);
    }
  }
  return keys;
}

}  // namespace

std::vector<fs::path> find_runs(const std::vector<std::string>& places) {
  std::set<fs::path> seen;
  std::vector<fs::path> runs;
  for (const std::string& place : places) {
    if (!fs::exists(place)) {
      fail("--compare {}: there is no such folder", place);
    }
    // A pattern such as runs/* may match an earlier report too.
    if (fs::is_directory(place)) {
      collect_runs(place, seen, runs);
    }
  }
  if (runs.empty()) {
    fail("--compare found no run in {}\nname run folders, or folders that have runs below them",
         fmt::join(places, ", "));
  }
  return runs;
}

Comparison compare_runs(const std::vector<fs::path>& folders) {
  detail::Field schema;
  declare_settings(schema);
  Comparison comparison;
  for (const fs::path& folder : folders) {
    comparison.runs.push_back(read_run(folder, schema));
  }
  rank_runs(comparison.runs);
  name_runs(comparison.runs);
  comparison.keys = differing_keys(comparison.runs);
  return comparison;
}

Json comparison_json(const Comparison& comparison) {
  Json list = Json::array();
  for (const ComparedRun& run : comparison.runs) {
    Json config = Json::object();
    for (const std::string& key : comparison.keys) {
      config[key] = run.settings.contains(key) ? to_json(run.settings.at(key)) : Json();
    }
    list.push_back({{"run", run.folder.string()},
                    {"status", run.status},
                    {"best", run.best ? Json(run.best.value()) : Json()},
                    {"monitor", run.best ? Json(run.monitor) : Json()},
                    {"config", std::move(config)}});
  }
  return list;
}

}  // namespace trainer::cli
