#include "core/dist/threads.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <cmath>

#include "core/config/expand_path.h"
#include "core/dist/cpu_quota.h"

namespace trainer::core {
namespace {

int usable_cores() {
  int cores = at::get_num_threads();
  // With these, OpenMP has already bound this thread to one core of those that it counted.
  const bool bound = environment_variable("OMP_PROC_BIND") || environment_variable("OMP_PLACES");
  if (cpu_set_t allowed; !bound && ::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    cores = std::min(cores, CPU_COUNT(&allowed));
  }
  if (const auto quota = cpu_quota()) {
    cores = std::min(cores, static_cast<int>(std::ceil(*quota)));
  }
  return cores;
}

}  // namespace

int share_cores(int ranks_on_these_cores) {
  const int threads = environment_variable("OMP_NUM_THREADS")
                          ? at::get_num_threads()
                          : std::max(1, usable_cores() / ranks_on_these_cores);
  at::set_num_threads(threads);
  return threads;
}

void compute_on_this_thread_only() {
  // at::set_num_threads is for the whole process. These two act on one thread, and are looked up
  // by name since LibTorch decides which OpenMP runtime is loaded, and whether MKL is.
  at::internal::lazy_init_num_threads();
  for (const char* name : {"omp_set_num_threads", "MKL_Set_Num_Threads_Local"}) {
    if (void* function = ::dlsym(RTLD_DEFAULT, name)) {
      reinterpret_cast<void (*)(int)>(function)(1);
    }
  }
}

}  // namespace trainer::core
