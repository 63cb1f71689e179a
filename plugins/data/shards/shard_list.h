#pragma once

#include <filesystem>
#include <vector>

namespace data {

/// The files that a config names: plainly, as a folder of .tar files, with a range such as
/// {000..099}, or with * and ?. Throws if one stands for no file, or a file comes twice.
std::vector<std::filesystem::path> list_shards(const std::vector<std::filesystem::path>& patterns);

}  // namespace data
