#include "tools/trainer/commands/commands.h"
#include "tools/trainer/launch/supervisor.h"

int main(int argc, char** argv) {
  trainer::cli::exit_now(trainer::cli::run_command_line(argc, argv));
}
