#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/plugin/elf.h"

namespace trainer::core {

/// What TRAINER_PLUGIN wrote into a library.
struct Stamp {
  std::vector<std::string> modules;
  std::string version;
  std::string sdk_abi;
  std::string sdk_level;
  std::string libtorch;
  std::string stdlib;
};

/// Reads `key=value` lines. Unknown keys are for later releases.
Stamp parse_stamp(std::string_view text);

bool is_module_name(std::string_view name);

/// Throws an Error with the reason if the file is not a plugin.
Stamp read_stamp(const ElfFile& file);

/// Why a core built as `host` cannot load `plugin`; empty if it can.
std::string incompatibility(const Stamp& plugin, const Stamp& host);

}  // namespace trainer::core
