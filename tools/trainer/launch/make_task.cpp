#include "tools/trainer/launch/make_task.h"

#include "core/config/hub_name.h"
#include "core/config/load.h"
#include "core/config/parse.h"
#include "tools/trainer/launch/run_config.h"
#include "tools/trainer/rank/terminal.h"
#include "tools/trainer/report/page.h"

namespace trainer::cli {
namespace {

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
    task.set_meta("preloaded_model_path",
                  options.preloaded.starts_with("hf://") || parse_hub_name(options.preloaded)
                      ? make_string(options.preloaded, {.source = "-P"})
                      : literal_path(options.preloaded, "-P"));
  }
  if (options.no_strict) {
    task.turn_off("strict_preload");
  }
}

/// Release 1.0.0 read fewer kinds of images, and took litter for data. Its runs keep
/// that listing, or they would go on with other samples under other numbers.
void keep_old_listing(Value& config, const Value& saved) {
  const Value* path = saved.find("path");
  constexpr std::array kListers = {"vision.ImageFolder", "text.Tokens", "speech.Mixtures",
                                   "dataset_train.Dataset"};
  if (path != nullptr && std::ranges::count(kListers, path->text) > 0) {
    const Value* was = find_path(saved, "args.list_as_in_1_0");
    if (Value* args = config.find("args");
        (was == nullptr || was->boolean) && args != nullptr && args->is_table() &&
        find_path(config, "path") != nullptr && find_path(config, "path")->text == path->text &&
        args->find("list_as_in_1_0") == nullptr) {
      detail::write(args->set("list_as_in_1_0", {}), true);
    }
  }
  for (const Value& item : saved.items) {
    if (Value* own = item.is_table() ? config.find(item.key) : nullptr) {
      keep_old_listing(*own, item);
    }
  }
}

/// Takes from the run's saved config what a resumed run needs, and the command need not repeat.
void recall_settings(Task& task, const RunFolder& folder, bool has_own_weights) {
  Value saved;
  try {
    const fs::path file =
        fs::exists(folder.config()) ? folder.config() : folder.checkpoints() / "latest/config.toml";
    saved =
        fs::exists(file) ? parse_toml(read_file(file, kMaxConfigBytes), file.string()) : Value();
  } catch (const Error&) {
    if (fs::exists(folder.checkpoints() / "latest")) {
      return;  // The checkpoint has all that is needed.
    }
    throw;
  }
  keep_old_listing(task.config, saved);
  // -R takes no -P, yet a run that ended before its first checkpoint must start from its weights.
  for (const char* key : {"preloaded_model_path", "strict_preload"}) {
    if (const Value* value = find_path(saved, std::string("meta.") + key);
        value != nullptr && !has_own_weights) {
      task.set_meta(key, *value);
    }
  }
}

/// What a config starts training from is not what --predict or --export is meant for.
void forget_starting_weights(Task& task, const Options& options) {
  if (options.preloaded.empty()) {
    task.turn_off("preloaded_model_path");
  }
}

void plan_prediction(Task& task, const Options& options) {
  for (const std::string& input : options.predict) {
    if (!fs::exists(input)) {
      fail("--predict {}: there is no such file or folder", input);
    }
    task.predict_inputs.emplace_back(input);
  }
  task.mode = Mode::kPredict;
  forget_starting_weights(task, options);
  task.predict_output = options.output;
}

void plan_export(Task& task, const Options& options) {
  task.mode = Mode::kExport;
  forget_starting_weights(task, options);
  task.exported = ExportOptions::of(options);
  // The file must not depend on this machine, nor on how the run was sped up.
  task.set_meta("device", make_string("cpu", {.source = "--export"}));
  task.set_meta("precision", make_string("fp32", {.source = "--export"}));
  task.turn_off("channels_last");
  // The model's example inputs come from a validation batch.
  const Value* validation = task.config.find("validation_dataset");
  if (const Value* training = task.config.find("train_dataset");
      training != nullptr && task.exported.is_whole_model() &&
      (validation == nullptr || !validation->is_table() || validation->items.empty())) {
    Value copy = *training;
    if (Value* loader = copy.find("dataloader")) {
      loader->erase("drop_last");
    }
    copy.erase("sampler");
    task.config.set("validation_dataset", copy);
  }
}

void plan_lr_search(Task& task, const Options& options) {
  task.mode = Mode::kFindLr;
  task.plot = options.output;
  if (!task.plot.empty()) {
    check_page(task.plot);
  }
  // The search goes on until the loss diverges.
  merge(task.config, parse_override("trainer.train.on_non_finite=skip"));
}

}  // namespace

Task make_task(const Options& options) {
  Task task;
  task.config = load_config(options.configuration, options.overrides);
  task.verbose = options.verbose;
  task.started = options.started;
  task.resumes_if_repeated = options.resume || options.resume_if_exists;
  task.jobs = options.sweep.jobs;
  apply_flags(task, options);
  if (!options.predict.empty()) {
    plan_prediction(task, options);
    return task;
  }
  if (options.exports) {
    plan_export(task, options);
    return task;
  }
  if (options.find_lr) {
    plan_lr_search(task, options);
    return task;
  }
  if (!options.check_plugin.empty()) {
    task.mode = Mode::kCheck;
    task.checked_plugin = fs::absolute(options.check_plugin);
    return task;
  }
  RunFolder folder{options.output};
  if (!folder.exists() && (options.resume || options.resume_if_exists)) {
    folder = RunFolder::around(options.configuration);
  }
  if (!folder.exists()) {
    folder = RunFolder(read_meta(task.config).save_dir / fs::path(options.configuration).stem());
  }
  if (options.resume || (options.resume_if_exists && folder.holds_run())) {
    task.resume_from = folder;
    recall_settings(task, folder, !options.preloaded.empty());
  }
  if (options.dry_run) {
    task.mode = Mode::kDryRun;
  } else if (options.time_steps > 0) {
    task.mode = Mode::kTime;
    task.timed_steps = options.time_steps;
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
