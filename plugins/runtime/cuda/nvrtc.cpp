#include "plugins/runtime/cuda/nvrtc.h"

#include <dlfcn.h>

#include "sdk/host/error.h"

namespace trainer::cuda {

void preload_nvrtc(const std::filesystem::path& torch_folder) {
  using std::filesystem::directory_iterator;
  std::error_code absent;
  for (const auto& package : directory_iterator(torch_folder / "../nvidia", absent)) {
    for (const auto& library : directory_iterator(package.path() / "lib", absent)) {
      const std::string name = library.path().filename();
      if ((name.starts_with("libnvrtc.so.") || name.starts_with("libnvrtc-builtins.so.")) &&
          ::dlopen(library.path().c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
        host::fail("NVRTC cannot be loaded: {}\ninstall torch again", ::dlerror());
      }
    }
  }
}

}  // namespace trainer::cuda
