// peak_memory FILE COMMAND... runs the command and writes its peak resident memory, in MB, to FILE.
// Linux starts a child's peak at its parent's, so a test, which is large, cannot measure this
// itself.

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

int main(int count, char** words) {
  pid_t child = 0;
  int state = 0;
  rusage usage{};
  if (count < 3 || ::posix_spawnp(&child, words[2], nullptr, nullptr, words + 2, environ) != 0 ||
      ::wait4(child, &state, 0, &usage) != child) {
    return 127;
  }
  std::ofstream(words[1]) << static_cast<double>(usage.ru_maxrss) / 1024;
  return WIFEXITED(state) ? WEXITSTATUS(state) : 128 + WTERMSIG(state);
}
