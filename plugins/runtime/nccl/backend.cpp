#include "sdk/host/backend.h"

// Later releases of LibTorch have replaced the class with one that is made in the same way.
#if __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
using c10d::ProcessGroupNCCL;
#else
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
using c10d::nccl2::ProcessGroupNCCL;
#endif

namespace trainer::nccl {
namespace {

class NcclPlugin : public host::BackendPlugin {
 public:
  bool serves_cpu() const override { return false; }
  c10d::ProcessGroup::BackendType type() const override {
    return c10d::ProcessGroup::BackendType::NCCL;
  }

  c10::intrusive_ptr<c10d::Backend> connect(const host::BackendOptions& options) override {
    if (options.share_loopback) {
      ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
    }
    const auto settings = ProcessGroupNCCL::Options::create();
    settings->timeout = host::kNoTimeout;
    return c10::make_intrusive<ProcessGroupNCCL>(options.store, options.rank, options.world_size,
                                                 settings);
  }
};

}  // namespace
}  // namespace trainer::nccl

TRAINER_RUNTIME_PLUGIN(backends, trainer::nccl::NcclPlugin)
