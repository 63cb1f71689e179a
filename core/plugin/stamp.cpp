#include "core/plugin/stamp.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <map>
#include <optional>

#include "core/base/error.h"
#include "core/base/text.h"

namespace trainer::core {
namespace {

std::optional<int> to_number(std::string_view text) {
  int number = 0;
  const auto result = std::from_chars(text.begin(), text.end(), number);
  return result.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

/// A number, and then any printable text without spaces, as in "1.2.0-rc1".
bool is_version(std::string_view text) {
  std::uint64_t major = 0;
  return std::from_chars(text.begin(), text.end(), major).ec == std::errc{} &&
         std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; });
}

}  // namespace

Stamp parse_stamp(std::string_view text) {
  std::map<std::string, std::string> facts;
  for (const std::string& line : split(text, '\n')) {
    if (const std::size_t equals = line.find('='); equals != std::string::npos) {
      facts[line.substr(0, equals)] = line.substr(equals + 1);
    }
  }
  return {.modules = split(facts["modules"], ' '),
          .version = facts["version"],
          .sdk_abi = facts["sdk_abi"],
          .sdk_level = facts["sdk_level"],
          .libtorch = facts["libtorch"],
          .stdlib = facts["stdlib"]};
}

bool is_module_name(std::string_view name) {
  return !name.empty() && !name.starts_with('.') && !name.ends_with('.') &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
         });
}

Stamp read_stamp(const ElfFile& file) {
  const std::optional<std::string> text = file.note("trainer");
  if (!text) {
    fail("it is not a trainer plugin: it has no TRAINER_PLUGIN stamp");
  }
  Stamp stamp = parse_stamp(*text);
  if (stamp.modules.empty() || !std::ranges::all_of(stamp.modules, is_module_name)) {
    fail(
        "its TRAINER_PLUGIN must name modules of letters, digits, _, - and inner dots, with "
        "spaces between them, not \"{}\"",
        fmt::join(stamp.modules, " "));
  }
  return stamp;
}

std::string incompatibility(const Stamp& plugin, const Stamp& host) {
  std::vector<std::string> differences;
  const auto compare = [&](const char* what, const std::string& theirs, const std::string& ours,
                           bool fits) {
    if (!fits) {
      differences.push_back(fmt::format("{0}{1}, and this trainer has {0}{2}", what,
                                        theirs.empty() ? "?" : theirs, ours));
    }
  };
  const auto level = to_number(plugin.sdk_level);
  compare("SDK ABI ", plugin.sdk_abi, host.sdk_abi, plugin.sdk_abi == host.sdk_abi);
  compare("SDK level ", plugin.sdk_level, host.sdk_level,
          level && level <= to_number(host.sdk_level));
  compare("LibTorch ", plugin.libtorch, host.libtorch, plugin.libtorch == host.libtorch);
  compare("", plugin.stdlib, host.stdlib, plugin.stdlib == host.stdlib);
  if (differences.empty()) {
    return is_version(plugin.version)
               ? ""
               : fmt::format(R"(its TRAINER_PLUGIN needs a version such as "1.2.0", not "{}")",
                             plugin.version);
  }
  return fmt::format("it was built for {}; rebuild it against this trainer",
                     fmt::join(differences, "; for "));
}

}  // namespace trainer::core
