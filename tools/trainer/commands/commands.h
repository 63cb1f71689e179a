#pragma once

#include "tools/trainer/common.h"

namespace trainer::cli {

/// The whole program. It prints any error, and returns the exit status.
int run_command_line(int argc, const char* const* argv);

}  // namespace trainer::cli
