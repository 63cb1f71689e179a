#include "shard_list.h"

#include <c10/util/ScopeExit.h>
#include <glob.h>

#include <regex>
#include <set>

#include "../../common/files.h"
#include "../refuse.h"

namespace data {
namespace {

namespace fs = std::filesystem;

void add_matches(const std::string& pattern, std::vector<fs::path>& files) {
  static const std::regex range(R"(\{(\d{1,9})\.\.(\d{1,9})\})");
  const std::size_t before = files.size();
  if (fs::is_directory(pattern)) {
    for (const std::string& file : common::FolderWalk(pattern).files) {
      if (file.ends_with(".tar") || file.find(".tar.") != std::string::npos ||
          file.ends_with(".tgz")) {
        files.emplace_back(file);
      }
    }
  } else if (fs::exists(pattern)) {
    files.emplace_back(pattern);
  } else if (std::smatch match; std::regex_search(pattern, match, range)) {
    for (int number = std::stoi(match[1]); number <= std::stoi(match[2]); ++number) {
      std::string digits = std::to_string(number);
      digits.insert(0, std::max(match.str(1).size(), digits.size()) - digits.size(), '0');
      add_matches(c10::str(match.prefix(), digits, match.suffix()), files);
    }
  } else {
    glob_t found{};
    const auto release = c10::make_scope_exit([&] { ::globfree(&found); });
    ::glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found);
    const std::set<std::string> sorted(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    files.insert(files.end(), sorted.begin(), sorted.end());
  }
  if (files.size() == before) {
    refuse("there is no tar file at ", pattern);
  }
}

}  // namespace

std::vector<fs::path> list_shards(const std::vector<fs::path>& patterns) {
  std::vector<fs::path> files;
  for (const fs::path& pattern : patterns) {
    add_matches(pattern, files);
  }
  std::set<fs::path> seen;
  for (const fs::path& file : files) {
    if (!seen.insert(fs::weakly_canonical(file)).second) {
      refuse("args.files names ", file.string(), " twice");
    }
  }
  if (files.empty()) {
    refuse("args.files is empty");
  }
  return files;
}

}  // namespace data
