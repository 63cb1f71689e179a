#include "core/dist/threads.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

namespace trainer::core {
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
