#include "tools/trainer/options.h"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "core/base/install.h"
#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "tools/trainer/launch/backend_choice.h"

namespace trainer::cli {
namespace {

constexpr int kMaxLocalRanks = 1024;
constexpr int kMaxRanks = 1'000'000;
constexpr int kMaxRestarts = 1'000'000;
constexpr int kMaxTimedSteps = 1'000'000;
constexpr int kMaxDimensions = 63;

void declare_placement(CLI::App& app, PlacementFlags& flags) {
  const auto list = [&](const char* names, std::vector<int>& target, int lowest) {
    return app.add_option(names, target)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(lowest, kMaxLocalRanks));
  };
  app.add_option("-W,--world_size,--world-size", flags.world_size)->check(CLI::Range(1, kMaxRanks));
  app.add_option("-d,--distributed-backend,--distributed_backend", flags.backend)
      ->check(CLI::IsMember(backend_names()));
  app.add_option("--dist-url,--dist_url", flags.dist_url);
  auto* node =
      app.add_option("--node-rank,--node_rank", flags.node_rank)->check(CLI::Range(0, kMaxRanks));
  list("--ranks-per-node,--ranks_per_node", flags.ranks_per_node, 1)->needs(node);
  list("--devices,--gpu", flags.devices, 0);
}

/// A sweep trains, or with --dry-run tries each trial.
void declare_sweep(CLI::App& app, SweepFlags& flags, const std::vector<CLI::Option*>& commands) {
  auto* sweep = app.add_option("--sweep", flags.axes);
  for (CLI::Option* command : commands) {
    if (command->get_name() != "--dry-run") {
      sweep->excludes(command);
    }
  }
  auto* trials =
      app.add_option("--trials", flags.trials)->check(CLI::Range(1UL, kMaxTrials))->needs(sweep);
  app.add_option("--sweep-seed,--sweep_seed", flags.seed)->needs(trials);
  auto* jobs =
      app.add_option("-j,--jobs", flags.jobs)->check(CLI::Range(1, kMaxLocalRanks))->needs(sweep);
  app.add_option("--trial", flags.trial)
      ->check(CLI::Range(0UL, kMaxTrials))
      ->needs(sweep)
      ->excludes(jobs);
}

void declare(CLI::App& app, Options& options, std::string& exported) {
  const CLI::Validator not_empty(
      [](const std::string& value) { return value.empty() ? "it is empty" : ""; }, "");
  const auto text = [&](const char* names, std::string& target) {
    return app.add_option(names, target)->check(not_empty);
  };
  app.set_help_flag();
  app.add_flag("-h,--help", options.help);
  app.add_flag("--version", options.version);
  app.add_flag("-v,--verbose", options.verbose);
  app.add_flag("--json", options.json);
  // One value each, or CLI11 would read "[1, 2]" as two.
  app.add_option("--set", options.overrides)->allow_extra_args(false);
  app.add_option("--plugin-path,--plugin_path", options.plugin_paths)->allow_extra_args(false);
  declare_placement(app, options.placement);
  auto* restarts = app.add_option("--max-restarts,--max_restarts", options.max_restarts)
                       ->check(CLI::Range(0, kMaxRestarts));
  app.add_flag("--no-fork", options.no_fork)->excludes(restarts);
  app.add_flag("--quick-start", options.quick_start);
  app.add_flag("--no-strict", options.no_strict);

  auto* config = text("-C,--configuration", options.configuration);
  auto* output = text("-o,--output-dir,--output_dir", options.output);
  auto* preloaded = text("-P,--preloaded_model_path,--preloaded-model-path", options.preloaded);
  auto* resume = app.add_flag("-R,--resume", options.resume)->excludes(preloaded);
  auto* either = app.add_flag("--resume-if-exists,--resume_if_exists", options.resume_if_exists);
  auto* new_plugin = text("--new-plugin", options.new_plugin)->excludes(config, preloaded, resume);
  text("--kind", options.kind)->needs(new_plugin);
  auto* exports = app.add_option("--export", exported)->expected(0, 1)->excludes(resume, either);
  text("--model", options.model)->needs(exports);
  app.add_flag("--adapter", options.adapter)->needs(exports);
  app.add_option("--free-dims,--free_dims", options.free_dims)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(0, kMaxDimensions))
      ->needs(exports);
  const std::vector<CLI::Option*> commands = {
      app.add_flag("--print-config", options.print_config),
      app.add_flag("--dry-run", options.dry_run),
      app.add_option("--time-steps,--time_steps", options.time_steps)
          ->check(CLI::Range(1, kMaxTimedSteps))
          ->excludes(output, resume, either),
      app.add_flag("--find-lr,--find_lr", options.find_lr)->excludes(resume, either),
      app.add_option("--compare", options.compare)
          ->check(not_empty)
          ->excludes(config, preloaded, resume, either),
      app.add_flag("-V,--only_validation,--only-validation", options.only_validation)
          ->excludes(either),
      app.add_option("--predict", options.predict)
          ->check(not_empty)
          ->needs(output)
          ->excludes(resume, either),
      app.add_flag("--list-plugins", options.list_plugins),
      text("--describe", options.describe),
      app.add_flag("--schema", options.schema)->excludes(output),
      new_plugin,
      text("--build-plugin", options.build_plugin)->excludes(config, output),
      text("--check-plugin", options.check_plugin)->excludes(output, resume, either),
      text("--get-data", options.get_data)->excludes(config, output),
      exports};
  for (std::size_t later = 0; later < commands.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      commands[later]->excludes(commands[earlier]);
    }
  }
  declare_sweep(app, options.sweep, commands);
}

[[noreturn]] void fail_unknown(const CLI::App& app, const std::string& argument) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      flags.push_back("--" + name);
    }
  }
  std::string hint;
  if (argument.ends_with(".toml")) {
    hint = "; a config goes after -C";
  } else if (const auto near = nearest(argument, flags)) {
    hint = fmt::format("; did you mean {}?", *near);
  } else if (!argument.starts_with('-') && argument.find('=') != std::string::npos) {
    hint = "; each KEY=VALUE needs its own --set";
  }
  fail("unexpected argument \"{}\"{}\nsee: trainer --help", argument, hint);
}

/// The shell leaves the ~ of --flag=~/path alone, and a folder called "~" is a trap.
void expand_homes(Options& options) {
  std::vector paths = {&options.configuration, &options.output, &options.preloaded,
                       &options.build_plugin, &options.check_plugin};
  for (auto* list : {&options.plugin_paths, &options.predict, &options.compare}) {
    for (std::string& path : *list) {
      paths.push_back(&path);
    }
  }
  for (std::string* path : paths) {
    if (*path == "~" || path->starts_with("~/")) {
      path->replace(0, 1, expand_path("~"));
    }
  }
}

/// --quick-start without -C: the Fashion-MNIST recipe, on two ranks, in a run folder that is not in
/// use. With -R, the folder is the newest of those.
void choose_demo(Options& options) {
  options.configuration = shipped("configs/train/fashion_mnist.toml");
  if (!options.placement.world_size && !options.no_fork) {
    options.placement.world_size = 2;
  }
  if (!options.output.empty() ||
      std::ranges::any_of(options.overrides, [](const std::string& text) {
        return text.starts_with("meta.save_dir=");
      })) {
    return;
  }
  const std::string first = "runs/fashion_mnist";
  std::string newest = first;
  std::string unused = first;
  for (int number = 2; fs::exists(fs::path(unused) / "config.toml"); ++number) {
    newest = std::exchange(unused, fmt::format("{}-{}", first, number));
  }
  if (options.resume || options.resume_if_exists) {
    options.output = newest;
  } else if (!options.only_validation) {
    options.output = unused;
  }
}

/// Throws if the command works on a config and there is none, unless --quick-start chooses one.
void require_config(Options& options) {
  const bool needs_none = options.help || options.version || options.list_plugins ||
                          options.schema || !options.compare.empty() ||
                          options.can_use_config_of_run() ||
                          !(options.describe + options.new_plugin + options.build_plugin +
                            options.check_plugin + options.get_data)
                               .empty();
  if (needs_none || !options.configuration.empty()) {
    return;
  }
  if (!options.quick_start) {
    fail(
        "this command needs a config: name a file or a bundled recipe with -C, as in -C hello\n"
        "see: trainer --help");
  }
  choose_demo(options);
}

void take_export(Options& options, const std::string& source) {
  if (source.empty() ? options.preloaded.empty() && options.configuration.empty()
                     : !options.preloaded.empty()) {
    fail("name the weights to export once: as --export RUN, or as -C CONFIG -P WEIGHTS --export");
  }
  if (options.output.empty()) {
    fail(
        "--export needs -o FILE, ending in .onnx, .pt2 or .torchscript for a model, or in "
        ".safetensors or .pt for its weights alone; or -o FOLDER, for transformers");
  }
  options.exports = true;
  options.preloaded += source;
}

/// A bare name that is no file stands for a bundled recipe.
void find_recipe(std::string& configuration) {
  std::error_code ignored;
  if (configuration.empty() || configuration.find_first_of("/.") != std::string::npos ||
      (fs::exists(configuration, ignored) && !fs::is_directory(configuration, ignored))) {
    return;
  }
  const fs::path folder = shipped("configs/train");
  std::vector<std::string> recipes;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    recipes.push_back(entry.path().stem());
  }
  std::ranges::sort(recipes);
  if (std::ranges::count(recipes, configuration) == 0) {
    fail("-C {}: there is no such file, and no such recipe{}", configuration,
         suggest(configuration, recipes));
  }
  configuration = folder / (configuration + ".toml");
}

}  // namespace

Options parse_options(int argc, const char* const* argv) {
  Options options;
  CLI::App app;
  app.allow_extras();
  std::string exported;
  declare(app, options, exported);
  const auto* const end = argv + argc;
  const auto* const dashes = std::find(argv, end, std::string_view("--"));
  options.cmake_arguments.assign(dashes == end ? end : dashes + 1, end);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    fail("{}\nsee: trainer --help", error.what());
  }
  if (!app.remaining().empty()) {
    fail_unknown(app, app.remaining().front());
  }
  if (!options.cmake_arguments.empty() && options.build_plugin.empty()) {
    fail_unknown(app, options.cmake_arguments.front());
  }
  if (options.json && !options.schema && !options.print_config && !options.list_plugins &&
      options.describe.empty() && options.compare.empty()) {
    fail("--json goes with --compare, --print-config, --list-plugins or --describe");
  }
  if (const PlacementFlags& flags = options.placement;
      !flags.node_rank && flags.world_size > kMaxLocalRanks) {
    fail("-W: one machine can have 1 to {} ranks", kMaxLocalRanks);
  }
  if (options.no_fork && !options.sweep.axes.empty() && !options.sweep.trial) {
    fail("--no-fork runs one trial of a sweep; choose it with --trial N");
  }
  if (app.count("--export") > 0) {
    take_export(options, exported);
  }
  options.placement.command = fmt::to_string(fmt::join(argv + 1, end, " "));
  require_config(options);
  expand_homes(options);
  find_recipe(options.configuration);
  for (const std::string& folder : options.plugin_paths) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
      fail("--plugin-path {} is not a folder; name the folder that holds the .so files", folder);
    }
  }
  return options;
}

std::string help_text() {
  return R"(trainer trains the model that a TOML config names, loading it from a plugin.
  trainer -C hello -W 2                    train a bundled recipe on 2 processes
  -C, --configuration FILE  the config, or the name of a bundled recipe
  --set KEY=VALUE           override a key, as in --set trainer.train.epochs=10
  -o, --output-dir DIR      the run's folder; by default runs/<config's name>
  -R, --resume              continue the run; --resume-if-exists may start it
  --max-restarts N          resume up to N times after a crash or a hang
  -P, --preloaded-model-path PATH  first weights; --no-strict: skip mismatches
  -W, --world-size N        the number of ranks; --gpu 2,3 chooses their GPUs
  -d, --distributed-backend shm|gloo|nccl|mpi    by default the fastest one
  --node-rank N --ranks-per-node 2,1 --dist-url tcp://HOST:PORT  on a cluster
  --plugin-path DIR         search this folder for plugins first
  -v, --verbose             show debug messages; --no-fork: one process, for gdb
other things to do with a config
  -V, --only-validation     score the weights on the validation set
  -P RUN --predict INPUT... -o DIR    run inference on files or folders
  --sweep 'KEY=[V1, V2]'... train every combination, or --trials N random ones
    --jobs N: N at a time; --trial I: only that one; --sweep-seed N
  --dry-run                 check the config and try one batch; save nothing
  --find-lr, --time-steps N suggest a learning rate, or time N steps
  --print-config [--json]   print the config, merged with those it inherits
plugins and other commands
  --compare DIR... [--json] [-o FILE.html]  rank runs, or plot them on a page
  --list-plugins, --describe PATH  list all components, or one in detail
  --new-plugin NAME [-o DIR] [--kind KIND]  write a project for a new plugin
  --build-plugin DIR, --check-plugin FILE   build one; test it before sharing
  --export RUN -o FILE      .onnx, .pt2, .torchscript, .pt, .safetensors or DIR/
    --model NAME: one of several; --free-dims 1: any length; --adapter: for PEFT
  --get-data NAME           download demo data; --quick-start: and then train
  --schema, --version       print a JSON Schema for configs, or the version
)";
}

}  // namespace trainer::cli
