#pragma once

#include <ATen/core/Tensor.h>

#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace speech {

/// PESQ, whose licence keeps it out of this source, from the `pesq` package in Python processes.
class Pesq {
 public:
  /// Throws NoScore, with the reason, if `python` cannot score. Processes start as they are needed.
  Pesq(const std::string& python, int64_t processes);
  Pesq(const Pesq&) = delete;
  Pesq& operator=(const Pesq&) = delete;
  ~Pesq();

  /// Waits until a process is free. The result can throw NoScore, and must not outlive this object.
  std::future<double> score(const at::Tensor& clean, const at::Tensor& estimate, int64_t rate,
                            bool wide_band);

 private:
  class Worker;

  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
  std::mutex mutex_;
  std::condition_variable freed_;
};

}  // namespace speech
