#pragma once

namespace trainer::core::cpu {

/// From here on, tensors live in mimalloc's arenas, on huge pages where the system has them. A
/// freed block stays for the next step, and goes back to the system if it is not needed again.
void keep_freed_memory();

}  // namespace trainer::core::cpu
