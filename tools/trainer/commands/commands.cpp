#include "tools/trainer/commands/commands.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "core/base/install.h"
#include "core/base/text.h"
#include "core/config/load.h"
#include "core/config/resolve.h"
#include "tools/trainer/check/check_report.h"
#include "tools/trainer/check/library_check.h"
#include "tools/trainer/commands/demo_data.h"
#include "tools/trainer/commands/listing.h"
#include "tools/trainer/commands/scaffold.h"
#include "tools/trainer/commands/schema.h"
#include "tools/trainer/compare/report.h"
#include "tools/trainer/compare/table.h"
#include "tools/trainer/export/weights.h"
#include "tools/trainer/launch/launch.h"
#include "tools/trainer/launch/run_config.h"
#include "tools/trainer/rank/terminal.h"
#include "tools/trainer/report/page.h"
#include "tools/trainer/scripts.h"
#include "tools/trainer/sweep/sweep.h"

namespace trainer::cli {
namespace {

std::string inspection(const Options& options, Catalog& catalog) {
  if (options.list_plugins) {
    return options.json ? dump(listing_json(catalog), 2) + "\n" : listing_text(catalog);
  }
  if (options.schema) {
    std::vector<const Definition*> components;
    for (const Catalog::Entry& entry : catalog.list().components) {
      components.push_back(entry.definition);
    }
    return dump(json_schema(components), 2) + "\n";
  }
  const Catalog::Entry entry = catalog.find(options.describe);
  return options.json ? dump(component_json(entry), 2) + "\n" : component_text(entry);
}

/// --list-plugins, --schema and --describe. A library that crashes while it loads is refused like
/// any other, which is why the work is done in a process of its own.
int inspect_plugins(const Options& options) {
  std::vector<fs::path> folders(options.plugin_paths.begin(), options.plugin_paths.end());
  if (!options.configuration.empty()) {
    const MetaSettings meta = read_meta(load_config(options.configuration, options.overrides));
    folders.insert(folders.end(), meta.plugin_path.begin(), meta.plugin_path.end());
  }
  std::map<std::string, std::string> crashes;
  for (;;) {
    const JobResult result = run_job(
        {.name_ranks = false, .fork = !options.no_fork}, [&](int /*rank*/, RankStatus& status) {
          Catalog catalog(folders, {}, status);
          for (const auto& [file, error] : crashes) {
            catalog.refuse(file, "loading it ended the process: " + error);
          }
          print(inspection(options, catalog));
          return kExitDone;
        });
    if (result.crashed_in.empty()) {
      return report(result);
    }
    crashes[result.crashed_in] = result.error;
  }
}

int check_plugin(const Options& options) {
  const JobResult library = run_job(
      {.name_ranks = false, .fork = !options.no_fork}, [&](int /*rank*/, RankStatus& status) {
        return check_library(fs::absolute(options.check_plugin), status);
      });
  if (!library.error.empty() || library.exit_status > kExitSignalBase) {
    return report(library);
  }
  int status = library.exit_status;
  if (options.configuration.empty()) {
    CheckReport::skip("config", "to check datasets, gradients and state too, add -C CONFIG");
  } else {
    status = std::max(status, launch(options));
  }
  print(fmt::format("{} {}\n", options.check_plugin,
                    status == kExitDone ? "passed" : "did not pass"));
  return status;
}

int launch_with_config_of_run(Options options) {
  options.configuration = config_of_run(options.preloaded, options.overrides);
  return launch(options);
}

int export_run(const Options& options) {
  const ExportOptions target = ExportOptions::of(options);
  check_export(target);
  if (!options.configuration.empty()) {
    return launch(options);
  }
  if (target.is_whole_model() || target.is_folder() || has_adapters(options.preloaded)) {
    return launch_with_config_of_run(options);
  }
  print(export_weights(options.preloaded, target));
  return kExitDone;
}

void compare(const Options& options) {
  if (!options.output.empty()) {
    check_page(options.output);
  }
  const Comparison comparison = compare_runs(find_runs(options.compare));
  print(options.json ? dump(comparison_json(comparison), 2) + "\n" : comparison_table(comparison));
  if (!options.output.empty()) {
    write_report(comparison, options.output);
    print(options.json ? "" : fmt::format("wrote {}\n", options.output));
  }
}

int dispatch(const Options& options) {
  if (options.help) {
    print(help_text());
  } else if (options.version) {
    const Stamp stamp = host_stamp();
    print(fmt::format("trainer {} (SDK ABI {}, level {}; LibTorch {}; {})\n", trainer_version(),
                      stamp.sdk_abi, stamp.sdk_level, stamp.libtorch, stamp.stdlib));
  } else if (options.list_plugins || options.schema || !options.describe.empty()) {
    return inspect_plugins(options);
  } else if (!options.new_plugin.empty()) {
    print(scaffold(options.new_plugin, options.kind, options.output));
  } else if (!options.build_plugin.empty()) {
    std::vector<std::string> arguments = {install_prefix(), options.build_plugin};
    std::ranges::copy(options.cmake_arguments, std::back_inserter(arguments));
    exec_script("build-plugin", arguments);
  } else if (!options.check_plugin.empty()) {
    return check_plugin(options);
  } else if (!options.get_data.empty()) {
    exec_script("get-data", {options.get_data});
  } else if (!options.compare.empty()) {
    compare(options);
  } else if (options.exports) {
    return export_run(options);
  } else if (options.configuration.empty()) {
    return launch_with_config_of_run(options);
  } else if (options.print_config) {
    const Value config = load_config(options.configuration, options.overrides);
    print(options.json ? dump(to_json(config), 2) + "\n" : to_toml(config));
  } else {
    const int fetched = options.quick_start
                            ? fetch_demo_data(load_config(options.configuration, options.overrides))
                            : kExitDone;
    if (fetched != kExitDone) {
      return fetched;
    }
    return options.sweep.axes.empty() ? launch(options) : run_sweep(options);
  }
  return kExitDone;
}

}  // namespace

void run_command_line(int argc, const char* const* argv) {
  // The first file opened would otherwise take a closed stream's number, and get its messages.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) {
      ::open("/dev/null", O_RDWR);
    }
  }
  // As signals, a closed pipe and a file-size limit would end a run without a word.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    exit_now(dispatch(parse_options(argc, argv)));
  } catch (const std::exception& error) {
    exit_now(report({.exit_status = kExitMistake, .error = error.what()}));
  }
}

}  // namespace trainer::cli
