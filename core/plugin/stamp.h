#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::core {

constexpr std::size_t kMaxNoteBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxSegments = 256;

/// What TRAINER_PLUGIN wrote into a library.
struct Stamp {
  std::vector<std::string> modules;
  std::string version;
  std::string sdk_abi;
  std::string sdk_level;
  std::string libtorch;
  std::string stdlib;
};

/// From `key=value` lines. Unknown keys are for later releases.
Stamp parse_stamp(std::string_view text);

/// Reads the stamp of an ELF file without running any of it. Throws an Error with the reason if
/// the file is not a whole plugin for this processor.
Stamp read_stamp(std::istream& file);

/// Why a core built as `host` cannot load `plugin`; empty if it can.
std::string incompatibility(const Stamp& plugin, const Stamp& host);

}  // namespace trainer::core
