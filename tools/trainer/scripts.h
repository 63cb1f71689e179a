#pragma once

// Runs the shell scripts that came with this trainer, under share/trainer/tools.

#include <string>
#include <vector>

#include "core/base/file.h"
#include "tools/trainer/common.h"

namespace trainer::cli {

/// What scripts start this program by. For a wheel, that is the launcher, which checks for torch.
fs::path own_program();

/// Replaces this process with the script.
[[noreturn]] void exec_script(const char* script, std::vector<std::string> arguments);

/// Runs the script in a new process, and returns its exit status.
int run_script(const char* script, const std::vector<std::string>& arguments);

}  // namespace trainer::cli
