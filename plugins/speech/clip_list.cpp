#include "clip_list.h"

#include <c10/util/env.h>
#include <c10/util/error.h>

#include <fstream>
#include <sstream>

#include "../common/file_type.h"
#include "../common/files.h"
#include "audio_file.h"

namespace speech {
namespace {

std::string trimmed(const std::string& line) {
  constexpr const char* kSpace = " \t";
  const std::size_t first = line.find_first_not_of(kSpace);
  return first == std::string::npos ? ""
                                    : line.substr(first, line.find_last_not_of(kSpace) + 1 - first);
}

std::vector<std::string> read_list(const fs::path& list) {
  std::ifstream file(list, std::ios::binary);
  TORCH_CHECK(file, "cannot read ", list.string(), ": ", c10::utils::str_error(errno));
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  const auto home = c10::utils::get_env("HOME");
  std::vector<std::string> entries;
  std::stringstream lines;
  for (std::string piece; std::getline(file, piece, '\r');) {
    lines << piece << '\n';
  }
  TORCH_CHECK(!file.bad(), "cannot read ", list.string(), ": ", c10::utils::str_error(errno));
  for (std::string line; std::getline(lines, line);) {
    TORCH_CHECK(line.find('\0') == std::string::npos, list.string(),
                " is not a list of paths in UTF-8; if it is in UTF-16, save it as UTF-8");
    // On any line, since lists are often joined with cat.
    line = trimmed(line.substr(line.starts_with(kBom) ? kBom.size() : 0));
    if (line.starts_with("~/") && home) {
      line.replace(0, 1, *home);
    }
    if (!line.empty()) {
      entries.push_back(line);
    }
  }
  return entries;
}

}  // namespace

std::vector<std::string> audio_files_in(const fs::path& folder, const trainer::Context& context,
                                        bool keeps_litter) {
  common::Listing listing(has_audio_extension);
  std::vector<std::string> files = listing.data_in(common::FolderWalk(folder, keeps_litter));
  listing.report(context, "only WAV, FLAC, Ogg, MP3 and libsndfile's other formats are read");
  return files;
}

std::vector<std::string> read_source(const fs::path& source, const trainer::Context& context,
                                     bool keeps_litter) {
  if (fs::is_directory(source)) {
    return audio_files_in(source, context, keeps_litter);
  }
  if (has_audio_extension(source.native())) {
    return {source};
  }
  const std::string type = common::real_type_of(source);
  TORCH_CHECK(type.empty(), source.string(), " is not a list of paths", type);
  return read_list(source);
}

fs::path locate(const std::string& entry, const fs::path& source) {
  for (const fs::path& path : {source.parent_path() / entry, fs::path(entry)}) {
    if (std::error_code ignored; fs::exists(path, ignored)) {
      return path;
    }
  }
  return {};
}

}  // namespace speech
