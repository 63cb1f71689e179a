#include "plugins/runtime/cuda/nvrtc.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using Nvrtc = Sandbox;

TEST_F(Nvrtc, IsLoadedFromBesideTorchIfItIsThere) {
  fs::create_directories("site/torch");
  cuda::preload_nvrtc("site/torch");
  write("site/nvidia/cu13/lib/libnvrtc-builtins.alt.so.13.0", "no library");
  // Any library will do.
  fs::copy_file(build_folder() / "lib/libtrainer_sdk.so.1", "site/nvidia/cu13/lib/libnvrtc.so.13");
  cuda::preload_nvrtc("site/torch");
  EXPECT_THAT(read("/proc/self/maps"), has("nvidia/cu13/lib/libnvrtc.so.13"));

  write("site/nvidia/cu13/lib/libnvrtc-builtins.so.13.0", "no library");
  EXPECT_THAT(error_of([] { cuda::preload_nvrtc("site/torch"); }),
              has("NVRTC cannot be loaded", "libnvrtc-builtins.so.13.0"));
}

}  // namespace
}  // namespace trainer::test
