#include "tools/trainer/scripts.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "core/base/install.h"
#include "core/config/expand_path.h"

namespace trainer::cli {
namespace {

/// Puts bash and the script before `arguments`, and returns pointers into them.
std::vector<char*> bash_command(const char* script, std::vector<std::string>& arguments) {
  arguments.insert(arguments.begin(), {"bash", shipped("tools") / script});
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

fs::path own_program() {
  return environment_variable("TRAINER_COMMAND").value_or(install_prefix() / "bin/trainer");
}

void exec_script(const char* script, std::vector<std::string> arguments) {
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
  ::execvp("bash", bash_command(script, arguments).data());
  fail("cannot run bash: {}", last_system_error());
}

int run_script(const char* script, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = arguments;
  pid_t child = 0;
  errno =
      ::posix_spawnp(&child, "bash", nullptr, nullptr, bash_command(script, words).data(), environ);
  int state = 0;
  if (errno != 0 || ::waitpid(child, &state, 0) < 0) {
    fail("cannot run bash: {}", last_system_error());
  }
  return WIFEXITED(state) ? WEXITSTATUS(state) : kExitSignalBase + WTERMSIG(state);
}

}  // namespace trainer::cli
