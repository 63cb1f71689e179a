#include "tools/trainer/commands/commands.h"

int main(int argc, char** argv) { trainer::cli::run_command_line(argc, argv); }
