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

std::vector<std::string> bash_command(const char* script, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"bash", shipped("tools") / script});
  return arguments;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

fs::path own_program() {
  return environment_variable("TRAINER_COMMAND").value_or(install_prefix() / "bin/trainer");
}

void exec_script(const char* script, std::vector<std::string> arguments) {
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
  std::vector<std::string> words = bash_command(script, std::move(arguments));
  ::execvp("bash", pointers_to(words).data());
  fail("cannot run bash: {}", last_system_error());
}

std::optional<int> run_program(std::vector<std::string> words) {
  pid_t child = 0;
  errno = ::posix_spawnp(&child, words.front().c_str(), nullptr, nullptr, pointers_to(words).data(),
                         environ);
  int state = 0;
  if (errno != 0 || ::waitpid(child, &state, 0) < 0) {
    return std::nullopt;
  }
  return WIFEXITED(state) ? WEXITSTATUS(state) : kExitSignalBase + WTERMSIG(state);
}

int run_script(const char* script, const std::vector<std::string>& arguments) {
  const std::optional<int> status = run_program(bash_command(script, arguments));
  if (!status) {
    fail("cannot run bash: {}", last_system_error());
  }
  return *status;
}

}  // namespace trainer::cli
