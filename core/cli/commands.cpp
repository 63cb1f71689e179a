#include "core/cli/commands.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "core/base/error.h"
#include "core/base/install.h"
#include "core/base/text.h"
#include "core/checkpoint/weights.h"
#include "core/cli/launch.h"
#include "core/cli/scaffold.h"
#include "core/config/load.h"
#include "core/config/resolve.h"
#include "core/config/schema.h"
#include "core/plugin/audit.h"
#include "core/plugin/listing.h"
#include "core/report/verdicts.h"

namespace trainer::core {
namespace {

void print(const std::string& text) {
  if (!(std::cout << text << std::flush) && errno != EPIPE) {
    fail("cannot write the output: {}", last_system_error());
  }
}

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
  Catalog catalog(folders);
  for (;;) {
    const JobResult result = run_job({.name_ranks = false}, [&](int /*rank*/) {
      print(inspection(options, catalog));
      return kExitDone;
    });
    if (result.crashed_in.empty()) {
      return report(result);
    }
    catalog.refuse(result.crashed_in, "loading it ended the process: " + result.error);
  }
}

int check_plugin(const Options& options) {
  const JobResult audit = run_job({.name_ranks = false}, [&](int /*rank*/) {
    return audit_library(fs::absolute(options.check_plugin));
  });
  if (!audit.error.empty() || audit.exit_status > kExitSignalBase) {
    return report(audit);
  }
  int status = audit.exit_status;
  if (options.configuration.empty()) {
    Verdicts::skip("config", "to check datasets, gradients and state too, add -C CONFIG");
  } else {
    status = std::max(status, launch(options));
  }
  print(fmt::format("{} {}\n", options.check_plugin,
                    status == kExitDone ? "passed" : "did not pass"));
  return status;
}

/// Becomes one of the scripts that came with this trainer.
[[noreturn]] void become(const char* script, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"bash", shipped("tools") / script});
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& word) { return word.data(); });
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
  ::execvp(pointers.front(), pointers.data());
  fail("cannot run bash: {}", last_system_error());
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
    become("build-plugin", arguments);
  } else if (!options.check_plugin.empty()) {
    return check_plugin(options);
  } else if (!options.get_data.empty()) {
    become("get-data", {options.get_data});
  } else if (!options.export_from.empty()) {
    const auto count =
        static_cast<std::int64_t>(export_weights(options.export_from, options.output));
    print(fmt::format("wrote {} of {} to {}\n", counted(count, "tensor"),
                      weights_file(options.export_from).string(), options.output));
  } else if (options.configuration.empty()) {
    fail("nothing to do: name a config with -C FILE\nsee: trainer --help");
  } else if (options.print_config) {
    const Value config = load_config(options.configuration, options.overrides);
    print(options.json ? dump(to_json(config), 2) + "\n" : to_toml(config));
  } else {
    return launch(options);
  }
  return kExitDone;
}

}  // namespace

int run_command_line(int argc, const char* const* argv) {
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
    return dispatch(parse_options(argc, argv));
  } catch (const std::exception& error) {
    return report({.exit_status = kExitMistake, .error = error.what()});
  }
}

}  // namespace trainer::core
