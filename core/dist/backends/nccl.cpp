#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "core/dist/backends/entry.h"

void trainer_make_backend(const trainer::core::BackendRequest& request,
                          c10::intrusive_ptr<c10d::Backend>& backend) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = trainer::core::kNoTimeout;
  backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(request.store, request.rank,
                                                        request.world_size, options);
}
