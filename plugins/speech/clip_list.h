#pragma once

#include <trainer/context.h>

#include <filesystem>
#include <string>
#include <vector>

namespace speech {

/// The audio files below a folder, sorted. It warns of the others.
std::vector<std::string> audio_files_in(const std::filesystem::path& folder,
                                        const trainer::Context& context, bool keeps_litter = false);

/// The paths that a source names: a folder, one audio file, or a list with a path on each line.
/// They are as written, but for `~`; `locate` finds them.
std::vector<std::string> read_source(const std::filesystem::path& source,
                                     const trainer::Context& context, bool keeps_litter);

/// Where an entry of `source` is: beside the list, or else from the working directory. The result
/// is empty if it is in neither place.
std::filesystem::path locate(const std::string& entry, const std::filesystem::path& source);

}  // namespace speech
