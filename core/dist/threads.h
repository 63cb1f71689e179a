#pragma once

namespace trainer::core {

/// Keeps LibTorch operations on the calling thread from starting a team of threads of their own.
void compute_on_this_thread_only();

}  // namespace trainer::core
