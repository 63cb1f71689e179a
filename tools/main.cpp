#include "core/cli/commands.h"
#include "core/dist/launcher.h"

int main(int argc, char** argv) {
  trainer::core::exit_now(trainer::core::run_command_line(argc, argv));
}
