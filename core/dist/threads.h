#pragma once

namespace trainer::core {

/// Gives this rank an equal share of the cores that the process may use, unless OMP_NUM_THREADS
/// says otherwise. Returns the number of threads.
int share_cores(int ranks_on_these_cores);

/// Keeps LibTorch operations on the calling thread from starting a team of threads of their own.
void compute_on_this_thread_only();

}  // namespace trainer::core
