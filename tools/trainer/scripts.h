#pragma once

// Runs the shell scripts that came with this trainer, under share/trainer/tools.

#include <string>
#include <vector>

#include "tools/trainer/common.h"

namespace trainer::cli {

/// Replaces this process with the script.
[[noreturn]] void exec_script(const char* script, std::vector<std::string> arguments);

/// Runs the script in a new process, and returns its exit status.
int run_script(const char* script, const std::vector<std::string>& arguments);

}  // namespace trainer::cli
