#pragma once

// What the bundled datasets share. It is compiled into each plugin, and is no part of the SDK.

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string>
#include <vector>

namespace common {

namespace fs = std::filesystem;

inline bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

inline std::string lower_extension(const fs::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

/// The files below a folder, sorted, without hidden ones. Links are followed, except in circles.
inline std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  std::vector<fs::path> open_folders = {fs::canonical(folder)};
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink),
       end;
       entry != end; ++entry) {
    if (std::error_code ignored; is_hidden(*entry)) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory(ignored)) {
      open_folders.resize(static_cast<std::size_t>(entry.depth()) + 1);
      open_folders.push_back(fs::canonical(*entry));
      const std::string target = open_folders.back() / "";
      if (std::any_of(open_folders.begin(), open_folders.end() - 1, [&](const fs::path& open) {
            return (open / "").string().starts_with(target);
          })) {
        entry.disable_recursion_pending();
      }
    } else {
      files.push_back(*entry);
    }
  }
  std::ranges::sort(files);
  return files;
}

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

}  // namespace common
