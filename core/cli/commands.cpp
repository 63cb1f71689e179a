#include "core/cli/commands.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/checkpoint/weights.h"
#include "core/cli/launch.h"
#include "core/config/load.h"
#include "core/config/resolve.h"
#include "core/plugin/listing.h"

namespace trainer::core {
namespace {

void print(const std::string& text) {
  if (!(std::cout << text << std::flush) && errno != EPIPE) {
    fail("cannot write the output: {}", last_system_error());
  }
}

/// --list-plugins and --describe. A library that crashes while it loads is refused like any other,
/// which is why the work is done in a process of its own.
int inspect_plugins(const Options& options) {
  std::vector<fs::path> folders(options.plugin_paths.begin(), options.plugin_paths.end());
  if (!options.configuration.empty()) {
    const MetaSettings meta = read_meta(load_config(options.configuration, options.overrides));
    folders.insert(folders.end(), meta.plugin_path.begin(), meta.plugin_path.end());
  }
  Catalog catalog(folders);
  for (;;) {
    const JobResult result = run_job({.name_ranks = false}, [&](int /*rank*/) {
      if (options.list_plugins) {
        print(options.json ? dump(listing_json(catalog), 2) + "\n" : listing_text(catalog));
      } else {
        const Catalog::Entry entry = catalog.find(options.describe);
        print(options.json ? dump(component_json(entry), 2) + "\n" : component_text(entry));
      }
      return kExitDone;
    });
    if (result.crashed_in.empty()) {
      return report(result);
    }
    catalog.refuse(result.crashed_in, "loading it ended the process: " + result.error);
  }
}

int dispatch(const Options& options) {
  if (options.help) {
    print(help_text());
  } else if (options.version) {
    const Stamp stamp = host_stamp();
    print(fmt::format("trainer {} (SDK ABI {}, level {}; LibTorch {}; {})\n", TRAINER_VERSION,
                      stamp.sdk_abi, stamp.sdk_level, stamp.libtorch, stamp.stdlib));
  } else if (options.list_plugins || !options.describe.empty()) {
    return inspect_plugins(options);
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
