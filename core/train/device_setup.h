#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>

#include <cstdint>
#include <set>
#include <string>

#include "core/config/settings.h"
#include "core/log/log.h"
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

/// The plugin for this machine's GPUs. Asking starts CUDA, after which a process must not fork.
host::DevicePlugin& device_plugin();

/// The GPUs that a run with these settings would use.
int visible_gpus(const MetaSettings& meta);

/// Applies `[meta]` to this process, once. The rank computes on `device`, and shares its cores with
/// so many ranks, itself included.
Runtime configure_runtime(const MetaSettings& meta, c10::Device device, int ranks_on_these_cores,
                          Log& log);

/// The same for a process that is someone else's, in which it changes nothing.
Runtime adopt_runtime(const MetaSettings& meta, c10::Device device, Log& log);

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

/// Sends LibTorch's warnings on this thread to the log, each once.
class TorchWarnings : public c10::WarningHandler {
 public:
  explicit TorchWarnings(Log& log) : log_(&log), guard_(this) {}
  void process(const c10::Warning& warning) override;

 private:
  Log* log_;
  std::set<std::pair<std::string, std::uint32_t>> seen_;
  c10::WarningUtils::WarningHandlerGuard guard_;
};

}  // namespace trainer::core
