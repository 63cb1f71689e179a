#include "tools/trainer/launch/make_task.h"

#include "core/config/load.h"
#include "core/config/parse.h"
#include "tools/trainer/rank/terminal.h"

namespace trainer::cli {
namespace {

/// A path from the command line, which the shell has already expanded.
Value literal_path(const std::string& path, const char* flag) {
  std::string escaped;
  for (const char letter : fs::absolute(path).string()) {
    escaped.append(letter == '$' ? 2 : 1, letter);
  }
  return make_string(escaped, {.source = flag});
}

/// Flags go into the config, so that the run folder's copy of it runs again without them.
void apply_flags(Task& task, const Options& options) {
  if (!options.plugin_paths.empty()) {
    Value folders;
    detail::make_list(folders);
    for (const std::string& folder : options.plugin_paths) {
      folders.items.push_back(literal_path(folder, "--plugin-path"));
    }
    if (const Value* own = find_path(task.config, "meta.plugin_path")) {
      std::ranges::copy(own->is == Value::Is::kList ? own->items : std::vector{*own},
                        std::back_inserter(folders.items));
    }
    task.set_meta("plugin_path", folders);
  }
  if (!options.preloaded.empty()) {
    task.set_meta("preloaded_model_path", literal_path(options.preloaded, "-P"));
  }
  if (options.no_strict) {
    task.turn_off("strict_preload");
  }
}

/// -R takes no -P, yet a run that ended before its first checkpoint must start from its weights.
void recall_preloading(Task& task, const RunFolder& folder) {
  if (!fs::exists(folder.config())) {
    return;
  }
  Value saved;
  try {
    saved = parse_toml(read_file(folder.config(), kMaxConfigBytes), folder.config().string());
  } catch (const Error&) {
    if (fs::exists(folder.checkpoints() / "latest")) {
      return;  // The checkpoint has all that is needed.
    }
    throw;
  }
  for (const char* key : {"preloaded_model_path", "strict_preload"}) {
    if (const Value* value = find_path(saved, std::string("meta.") + key)) {
      task.set_meta(key, *value);
    }
  }
}

}  // namespace

Task make_task(const Options& options) {
  Task task;
  task.config = load_config(options.configuration, options.overrides);
  task.verbose = options.verbose;
  apply_flags(task, options);
  if (!options.predict.empty()) {
    if (!fs::exists(options.predict)) {
      fail("--predict {}: there is no such file or folder", options.predict);
    }
    task.mode = Mode::kPredict;
    task.predict_input = options.predict;
    task.predict_output = options.output;
    return task;
  }
  if (!options.check_plugin.empty()) {
    task.mode = Mode::kCheck;
    task.checked_plugin = fs::absolute(options.check_plugin);
    return task;
  }
  RunFolder folder{options.output};
  if (!folder.exists() && options.resume) {
    folder = RunFolder::around(options.configuration);
  }
  if (!folder.exists()) {
    folder.root = read_meta(task.config).save_dir / fs::path(options.configuration).stem();
  }
  if (options.resume) {
    task.resume_from = folder;
    recall_preloading(task, folder);
  }
  if (options.dry_run) {
    task.mode = Mode::kDryRun;
  } else if (options.only_validation) {
    task.mode = Mode::kValidate;
    if (options.preloaded.empty() && !options.resume &&
        read_meta(task.config).preloaded_model_path) {
      print_to_stderr(
          "warning: scoring the weights that the config starts from; for a run's own, add -R\n");
    }
  }
  // Scoring keeps its results only where it is told to, and never among those of a training run.
  if (task.mode == Mode::kTrain ||
      (task.mode == Mode::kValidate && !options.resume && !options.output.empty())) {
    task.output = folder;
  }
  return task;
}

}  // namespace trainer::cli
