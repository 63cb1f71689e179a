#pragma once

#include "core/train/models.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// Writes a folder that transformers' from_pretrained loads, or PEFT's. It appears whole or not at
/// all. Returns a line that says what was done.
std::string export_folder(const ExportOptions& target, NamedModel& model);

}  // namespace trainer::cli
