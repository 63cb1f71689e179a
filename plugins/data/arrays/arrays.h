#pragma once

#include <trainer/plugin.h>

#include <filesystem>

namespace data {

/// For --predict: the array "input" of a file, or null if the name is not that of an array file.
std::unique_ptr<trainer::Dataset> open_input_array(const std::filesystem::path& file);

}  // namespace data
