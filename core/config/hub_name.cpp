#include "core/config/hub_name.h"

#include <array>
#include <regex>

#include "core/base/error.h"
#include "core/base/file.h"

namespace trainer::core {
namespace {

constexpr std::string_view kHubScheme = "hf://";

/// A missing file must be reported as one, and its name not be sent to a server.
bool may_be_local(const fs::path& path) {
  constexpr std::array kExtensions = {".bin", ".ckpt", ".json",        ".model", ".pt",
                                      ".pt2", ".pth",  ".safetensors", ".tar"};
  std::error_code ignored;
  return fs::exists(*path.begin(), ignored) ||
         std::ranges::count(kExtensions, path.extension().string()) > 0;
}

}  // namespace

std::optional<host::HubName> parse_hub_name(const std::string& text) {
  constexpr std::size_t kLongest = 400;
  static const std::regex form(R"((?:hf://)?(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./+-]*))?)");
  std::smatch match;
  const bool has_form = text.size() <= kLongest && text.find("..") == std::string::npos &&
                        std::regex_match(text, match, form);
  if (!text.starts_with(kHubScheme) && (!has_form || may_be_local(text))) {
    return std::nullopt;
  }
  if (!has_form) {
    fail("is {}, which is no hub name; write hf://OWNER/MODEL, or hf://OWNER/MODEL@REVISION", text);
  }
  return host::HubName{.repository = match[1], .revision = match[2]};
}

std::string to_string(const host::HubName& name) {
  return fmt::format("{}{}{}{}", kHubScheme, name.repository, name.revision.empty() ? "" : "@",
                     name.revision);
}

}  // namespace trainer::core
