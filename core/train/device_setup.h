#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <cstdint>
#include <map>
#include <string>

#include "sdk/host/device.h"

namespace trainer::core {

/// How this rank computes.
struct Runtime {
  c10::Device device = c10::kCPU;
  /// The precision of forward passes in training. Weights stay in fp32.
  c10::ScalarType precision = c10::kFloat;
  /// That of validation and prediction, which `use_amp` leaves alone.
  c10::ScalarType eval_precision = c10::kFloat;
  int threads = 1;
  /// What the kernel plugins have replaced, in their own words.
  std::vector<std::string> kernels = {};
  /// Whether the device works behind the host, as a GPU does. A step's numbers then stay in
  /// tensors, and are read one step later, so that the device always has work.
  bool asynchronous = false;

  /// "on the CPU, with 2 threads each, in fp32, with fast kernels". Checkpoints store this
  /// text and compare it, so its wording must stay.
  std::string to_string() const;
  /// Sets the generators that models draw from.
  void seed(std::uint64_t value) const;
};

/// The types that `meta.precision` names.
const std::map<std::string, c10::ScalarType>& precisions();

int device_count(c10::DeviceType type);

/// The plugin for this machine's GPUs. Asking starts CUDA, after which a process must not fork.
host::DevicePlugin& device_plugin();

/// Mixed precision for one forward pass, if the run uses it.
class Autocast {
 public:
  Autocast(c10::Device device, c10::ScalarType precision);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  c10::DeviceType device_;
  bool enabled_;
};

}  // namespace trainer::core
