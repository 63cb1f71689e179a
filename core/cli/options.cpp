#include "core/cli/options.h"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/config/paths.h"

namespace trainer::core {
namespace {

constexpr int kMaxLocalRanks = 1024;
constexpr int kMaxRanks = 1'000'000;
constexpr int kMaxRestarts = 1'000'000;

void declare_placement(CLI::App& app, PlacementFlags& flags) {
  const auto list = [&](const char* names, std::vector<int>& target, int lowest) {
    return app.add_option(names, target)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(lowest, kMaxLocalRanks));
  };
  app.add_option("-W,--world_size,--world-size", flags.world_size)->check(CLI::Range(1, kMaxRanks));
  app.add_option("-d,--distributed-backend,--distributed_backend", flags.backend)
      ->check(CLI::IsMember({"shm", "gloo", "nccl", "mpi"}));
  app.add_option("--dist-url,--dist_url", flags.dist_url);
  auto* node =
      app.add_option("--node-rank,--node_rank", flags.node_rank)->check(CLI::Range(0, kMaxRanks));
  list("--ranks-per-node,--ranks_per_node", flags.ranks_per_node, 1)->needs(node);
  list("--devices,--gpu", flags.devices, 0);
}

void declare(CLI::App& app, Options& options) {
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
  app.add_option("--max-restarts,--max_restarts", options.max_restarts)
      ->check(CLI::Range(0, kMaxRestarts));
  app.add_flag("--no-strict", options.no_strict);

  auto* config = text("-C,--configuration", options.configuration);
  auto* output = text("-o,--output-dir,--output_dir", options.output);
  auto* preloaded = text("-P,--preloaded_model_path,--preloaded-model-path", options.preloaded);
  app.add_flag("-R,--resume", options.resume)->excludes(preloaded);
  const std::vector<CLI::Option*> commands = {
      app.add_flag("--print-config", options.print_config)->needs(config),
      app.add_flag("--dry-run", options.dry_run)->needs(config),
      app.add_flag("-V,--only_validation,--only-validation", options.only_validation)
          ->needs(config),
      text("--predict", options.predict)->needs(config, preloaded, output),
      app.add_flag("--list-plugins", options.list_plugins),
      text("--describe", options.describe),
      text("--export", options.export_from)->excludes(config, preloaded)};
  for (std::size_t later = 0; later < commands.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      commands[later]->excludes(commands[earlier]);
    }
  }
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
                       &options.predict, &options.export_from};
  for (std::string& folder : options.plugin_paths) {
    paths.push_back(&folder);
  }
  for (std::string* path : paths) {
    if (*path == "~" || path->starts_with("~/")) {
      path->replace(0, 1, expand_path("~"));
    }
  }
}

}  // namespace

Options parse_options(int argc, const char* const* argv) {
  Options options;
  CLI::App app;
  app.allow_extras();
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    fail("{}\nsee: trainer --help", error.what());
  }
  if (!app.remaining().empty()) {
    fail_unknown(app, app.remaining().front());
  }
  if (options.json && !options.print_config && !options.list_plugins && options.describe.empty()) {
    fail("--json goes with --print-config, --list-plugins or --describe");
  }
  if (const PlacementFlags& flags = options.placement;
      !flags.node_rank && flags.world_size > kMaxLocalRanks) {
    fail("-W: one machine can have 1 to {} ranks", kMaxLocalRanks);
  }
  expand_homes(options);
  for (const std::string& folder : options.plugin_paths) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
      fail("--plugin-path {} is not a folder; name the folder that holds the .so files", folder);
    }
  }
  if (!options.export_from.empty() && options.output.empty()) {
    fail("--export needs -o FILE, ending in .safetensors or .pt");
  }
  return options;
}

std::string help_text() {
  return R"(trainer: trains the components that a TOML config names, from plugins

  trainer -C configs/train/fashion_mnist.toml -W 2     train on two ranks
  trainer -C CONFIG -R --set trainer.train.epochs=10   resume, and train for longer
  trainer -C CONFIG -P weights.pt -V                   score weights from Python

  -C, --configuration FILE   the config
  --set KEY=VALUE            override a key, with a TOML value or a bare string
  -o, --output-dir DIR       the run folder (default: <meta.save_dir>/<config's name>)
  -W, --world-size N         ranks in all (default: one for each GPU, else one)
  --gpu N, --devices 2,3     the GPUs to use
  -d, --distributed-backend  shm, gloo, nccl or mpi (default: the fastest that can serve)
  --node-rank N --ranks-per-node 2,1 --dist-url tcp://HOST:PORT   across machines;
                             under torchrun, srun or mpirun, none is needed
  -R, --resume               go on from the run folder's newest whole checkpoint
  --max-restarts N           resume by itself after a failure, up to N times
  -P, --preloaded-model-path WEIGHTS   a checkpoint, .safetensors or torch.save file
  --no-strict                with -P: load what fits, and list the rest
  --plugin-path DIR          look for plugins here first
  -v, --verbose              all ranks' messages, and backtraces

in place of training
  -V, --only-validation      score the validation set
  --predict INPUT -o DIR     run the weights of -P on a file or a folder
  --dry-run                  check all, try one batch of each dataset, keep nothing
  --print-config [--json]    the merged config
  --list-plugins [--json]    the components that are available
  --describe PATH [--json]   one component's arguments
  --export CHECKPOINT -o FILE   weights for Python, as .safetensors or .pt
  --version
)";
}

}  // namespace trainer::core
