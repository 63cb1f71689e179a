#pragma once

#include <filesystem>

namespace trainer::cuda {

/// Loads the NVRTC that pip has installed beside `torch_folder`, if it has, as `import torch` does.
/// NVRTC compiles some kernels at run time, such as a complex number's abs(). It and cuDNN ask for
/// its libraries by name, and would not find them there.
void preload_nvrtc(const std::filesystem::path& torch_folder);

}  // namespace trainer::cuda
