#pragma once

namespace trainer::cli {

/// The whole program. It prints any error, and ends the process with its exit status.
[[noreturn]] void run_command_line(int argc, const char* const* argv);

}  // namespace trainer::cli
