#pragma once

// Runs the shell scripts that came with this trainer, under share/trainer/tools.

#include <optional>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// What scripts start this program by. For a wheel, that is the launcher, which checks for torch.
fs::path own_program();

/// Replaces this process with the script.
[[noreturn]] void exec_script(const char* script, std::vector<std::string> arguments);

/// Runs a program from PATH, and returns its exit status. If it cannot be started, there is none,
/// and `errno` says why.
std::optional<int> run_program(std::vector<std::string> words);

/// Runs the script in a new process, and returns its exit status.
int run_script(const char* script, const std::vector<std::string>& arguments);

}  // namespace trainer::cli
