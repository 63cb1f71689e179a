#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>

#include <cstdint>
#include <set>
#include <string>

#include "core/config/settings.h"
#include "core/cpu/tuning.h"
#include "core/report/log.h"

namespace trainer::core {

/// How this rank computes.
struct Runtime {
  c10::Device device = c10::kCPU;
  /// Of forward passes.
  c10::ScalarType precision = c10::kFloat;
  int threads = 1;
  cpu::Kernels kernels;

  /// "on the CPU, with 2 threads each, in fp32, with fast kernels"
  std::string to_string() const;
  /// Sets the generators that models draw from.
  void seed(std::uint64_t value) const;
};

/// The GPUs that a run with these settings would use.
int visible_gpus(const MetaSettings& meta);

/// A rank's place on its machine.
struct Seat {
  int local_rank = 0;
  int ranks_on_these_cores = 1;
  /// The GPUs to choose from; empty for all.
  std::vector<int> devices;
};

/// Applies `[meta]` to this process.
Runtime configure_runtime(const MetaSettings& meta, const Seat& seat, Log& log);

/// Mixed precision for one forward pass, if the run uses it.
class Autocast {
 public:
  explicit Autocast(const Runtime& runtime);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  const Runtime* runtime_;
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
