#pragma once

// --export to a file of weights.

#include <string>

#include "core/checkpoint/data_info.h"
#include "core/checkpoint/tensor_copies.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// Throws if the file exists, or if its name or the options fit no format.
void check_export(const ExportOptions& target);

/// Whether `source` is a run with adapters, which only its model can merge into the weights.
bool has_adapters(const fs::path& source);

/// Warns if `source` stands for other weights of its run than the user may have meant.
void warn_of_better_weights(const fs::path& source);

void write_weights(const TensorMap& tensors, const DataInfo& info, const fs::path& file);

/// Writes the weights of a run, a checkpoint or a file. Returns a line that says what was done.
std::string export_weights(const fs::path& source, const ExportOptions& target);

}  // namespace trainer::cli
