#pragma once

// What the bundled datasets share. It is compiled into each plugin, and is no part of the SDK.

#include <trainer/context.h>
#include <trainer/detail/folders.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace common {

namespace fs = std::filesystem;
using trainer::detail::FolderWalk;

/// With its dot, or empty.
inline std::string lower_extension(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  std::string extension(dot == std::string_view::npos || path[dot] == '/' ? "" : path.substr(dot));
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

/// For what all ranks find alike.
inline void warn_once(const trainer::Context& context, const std::string& message) {
  if (context.rank() == 0) {
    context.warn(message);
  }
}

/// Lists the files that a dataset reads, and keeps count of those that it passes over.
class Listing {
 public:
  using Filter = std::function<bool(std::string_view file)>;

  explicit Listing(Filter is_data) : is_data_(std::move(is_data)) {}

  /// The data files of a walk through a folder.
  std::vector<std::string> data_in(FolderWalk walk) {
    std::erase_if(walk.files, [&](const std::string& file) {
      const bool is_data = is_data_(file);
      if (!is_data) {
        const std::string extension = lower_extension(file);
        pass_over(extension.empty() ? "files without an extension"
                                    : "files that end in \"" + extension + "\"",
                  file);
      }
      return !is_data;
    });
    for (const std::string& path : walk.hidden) {
      pass_over("hidden files and folders", path);
    }
    return std::move(walk.files);
  }

  /// `kind` is a plural, such as "hidden files".
  void pass_over(const std::string& kind, const std::string& path) {
    ++passed_over_.try_emplace(kind, path, 0).first->second.second;
  }

  /// `rule` says what the dataset reads.
  void report(const trainer::Context& context, std::string_view rule) const;

 private:
  Filter is_data_;
  /// The first path of each kind, and their number.
  std::map<std::string, std::pair<std::string, int64_t>> passed_over_;
};

/// Indented lines, with a count in place of those past the first 50.
inline std::string as_lines(const std::vector<std::string>& items) {
  constexpr std::size_t kMaxLines = 50;
  std::string text;
  for (std::size_t index = 0; index < std::min(items.size(), kMaxLines); ++index) {
    text += "\n  " + items[index];
  }
  return items.size() > kMaxLines
             ? text + "\n  and " + std::to_string(items.size() - kMaxLines) + " more"
             : text;
}

inline void Listing::report(const trainer::Context& context, std::string_view rule) const {
  std::vector<std::string> lines;
  lines.reserve(passed_over_.size());
  for (const auto& [kind, found] : passed_over_) {
    lines.push_back(c10::str(kind, ": ", found.second, ", such as ", found.first));
  }
  if (!lines.empty()) {
    warn_once(context, c10::str(rule, ", so these are passed over:", as_lines(lines)));
  }
}

}  // namespace common
