#pragma once

// NCCL and MPI are modules of their own, so that a machine without them never needs them.

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace trainer::core {

/// The launcher watches for stuck ranks and can name them, and preparing data may take hours.
constexpr std::chrono::milliseconds kNoTimeout = std::chrono::days(20);

struct BackendRequest {
  c10::intrusive_ptr<c10d::Store> store;
  int rank = 0;
  int world_size = 1;
};

}  // namespace trainer::core

extern "C" __attribute__((visibility("default"))) void trainer_make_backend(
    const trainer::core::BackendRequest& request, c10::intrusive_ptr<c10d::Backend>& backend);
