#pragma once

// The one walk through a folder, so that the bundled datasets and --predict see the same files.

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::detail {

/// What archivers, file managers, file servers and tools leave in a folder.
inline bool is_litter(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"__MACOSX", ".DS_Store", "Icon\r", "Thumbs.db", "desktop.ini", "$RECYCLE.BIN",
       "System Volume Information", "@eaDir", "#recycle", "lost+found", "__pycache__", ".git",
       ".gitattributes", ".gitignore", ".gitkeep", ".ipynb_checkpoints"});
  return name.starts_with("._") || name.ends_with(":Zone.Identifier") ||
         std::ranges::find(kNames, name) != kNames.end();
}

/// The files below a folder, sorted. Links are followed, except in circles.
class FolderWalk {
 public:
  FolderWalk() = default;
  /// With a `parent`, a link that leads back to that is a circle too.
  explicit FolderWalk(const std::filesystem::path& folder, bool keeps_litter = false,
                      const std::filesystem::path& parent = {})
      : keeps_litter_(keeps_litter) {
    if (!parent.empty()) {
      open_.push_back(std::filesystem::canonical(parent) / "");
    }
    visit(folder);
  }

  /// Strings, since a std::filesystem::path takes several times the memory.
  std::vector<std::string> files;
  /// The hidden files and folders that were left out, unless they are litter.
  std::vector<std::string> hidden;

 private:
  void visit(const std::filesystem::path& folder) {
    const std::string real = std::filesystem::canonical(folder) / "";
    if (std::ranges::any_of(open_, [&](const auto& open) { return open.starts_with(real); })) {
      return;
    }
    open_.push_back(real);
    std::vector<std::pair<std::string, bool>> entries;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      std::error_code ignored;
      entries.emplace_back(entry.path().native(), entry.is_directory(ignored));
    }
    std::ranges::sort(entries);
    for (auto& [path, is_folder] : entries) {
      const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
      if (is_litter(name) && (!keeps_litter_ || name.starts_with('.'))) {
        continue;
      }
      if (name.starts_with('.')) {
        hidden.push_back(std::move(path));
      } else if (is_folder) {
        visit(path);
      } else {
        files.push_back(std::move(path));
      }
    }
    open_.pop_back();
  }

  bool keeps_litter_ = false;
  std::vector<std::string> open_;
};

}  // namespace trainer::detail
