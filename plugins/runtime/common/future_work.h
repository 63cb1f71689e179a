#pragma once

#include <ATen/core/grad_mode.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace trainer::runtime {

/// What a backend's collective returns: a future of the caller's tensors, `results`.
class FutureWork : public c10d::Work {
 public:
  explicit FutureWork(std::vector<at::Tensor> results)
      : results_(std::move(results)),
        future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                         gpus_of(results_))) {}

  /// Copies `staged`, which the backend has filled, to the results, and completes the future.
  void deliver(const std::vector<at::Tensor>& staged) {
    const at::NoGradGuard no_grad;
    for (std::size_t index = 0; index < staged.size(); ++index) {
      if (!results_.at(index).is_same(staged[index])) {
        results_[index].copy_(staged[index]);
      }
    }
    future_->markCompleted(results_);
  }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    future_->waitAndThrow();
    return true;
  }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 private:
  static std::vector<at::Device> gpus_of(const std::vector<at::Tensor>& tensors) {
    std::vector<at::Device> gpus;
    for (const at::Tensor& tensor : tensors) {
      if (!tensor.is_cpu()) {
        gpus.push_back(tensor.device());
      }
    }
    return gpus;
  }

  std::vector<at::Tensor> results_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace trainer::runtime
