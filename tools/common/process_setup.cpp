#include "tools/common/process_setup.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <sched.h>

#include "core/config/expand_path.h"
#include "core/plugin/runtime_plugins.h"
#include "sdk/host/kernels.h"
#include "tools/common/cpu_quota.h"

namespace trainer::cli {
namespace {

int usable_cores() {
  int cores = at::get_num_threads();
  // With these, OpenMP has already bound this thread to one core of those that it counted.
  const bool bound = environment_variable("OMP_PROC_BIND") || environment_variable("OMP_PLACES");
  if (cpu_set_t allowed; !bound && ::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    cores = std::min(cores, CPU_COUNT(&allowed));
  }
  if (const auto quota = cpu_quota()) {
    cores = std::min(cores, static_cast<int>(std::ceil(*quota)));
  }
  return cores;
}

/// Gives this rank an equal share of the cores, unless OMP_NUM_THREADS says otherwise.
int share_cores(int ranks_on_these_cores) {
  const int threads = environment_variable("OMP_NUM_THREADS")
                          ? at::get_num_threads()
                          : std::max(1, usable_cores() / ranks_on_these_cores);
  at::set_num_threads(threads);
  return threads;
}

c10::ScalarType choose_precision(const MetaSettings& meta, c10::Device device, bool has_fast_bf16,
                                 Log& log) {
  const c10::ScalarType asked = precisions().at(meta.precision);
  if (!device.is_cpu()) {
    return asked == c10::kFloat && meta.use_amp ? c10::kHalf : asked;
  }
  if (asked == c10::kHalf) {
    log.warn_once("fp16 is meant for GPUs; on a processor, fp32 or bf16 is faster");
  } else if (asked == c10::kBFloat16 && !has_fast_bf16) {
    log.warn_once("no bf16 instructions were found on this processor, so fp32 would be faster");
  } else if (asked == c10::kFloat && meta.use_amp) {
    if (has_fast_bf16) {
      return c10::kBFloat16;
    }
    log.info("use_amp: no bf16 instructions were found on this processor, so the run uses fp32");
  }
  return asked;
}

}  // namespace

int visible_gpus(const MetaSettings& meta) {
  const int count = meta.device == "cpu" ? 0 : device_count(device_plugin().type());
  if (meta.device == "cuda" && count == 0) {
    fail(
        "meta.device is \"cuda\", but LibTorch sees no GPU\nthat takes a GPU, a build of LibTorch "
        "for CUDA, and a driver that is new enough for it; or set meta.device to \"cpu\"");
  }
  return count;
}

Runtime configure_runtime(const MetaSettings& meta, c10::Device device, int ranks_on_these_cores,
                          Log& log) {
  Runtime runtime{.device = device,
                  .threads = share_cores(ranks_on_these_cores),
                  .asynchronous = !device.is_cpu()};
  bool has_fast_bf16 = false;
  if (device.is_cpu()) {
    for (auto* plugin : runtime_plugins<host::KernelPlugin>()) {
      runtime.kernels.push_back(plugin->install({.matmul = meta.matmul,
                                                 .fast_kernels = meta.fast_kernels,
                                                 .keep_freed_memory = meta.keep_freed_memory}));
      has_fast_bf16 = has_fast_bf16 || plugin->has_fast_bf16();
    }
    std::erase(runtime.kernels, "");
  } else {
    c10::impl::VirtualGuardImpl(device.type()).setDevice(device);
    device_plugin().install(
        {.device = device, .graphs = meta.cuda_graphs, .deterministic = meta.keep_reproducibility});
  }
  runtime.precision = choose_precision(meta, device, has_fast_bf16, log);
  runtime.eval_precision = precisions().at(meta.precision);

  at::Context& context = at::globalContext();
  context.setUserEnabledCuDNN(meta.cudnn_enable);
  if (!device.is_cpu()) {
    context.setAllowTF32CuBLAS(meta.tf32);
    context.setAllowTF32CuDNN(meta.tf32);
  }
  // In this mode cuDNN picks its algorithms by timing them, and so may pick others in each process.
  context.setBenchmarkCuDNN(!meta.keep_reproducibility);
  if (meta.keep_reproducibility) {
    context.setDeterministicCuDNN(true);
    context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  }
  return runtime;
}

Runtime adopt_runtime(const MetaSettings& meta, c10::Device device, Log& log) {
  return {
      .device = device,
      .precision = choose_precision(meta, device, /*has_fast_bf16=*/meta.precision == "bf16", log),
      .eval_precision = precisions().at(meta.precision),
      .threads = at::get_num_threads(),
      .asynchronous = !device.is_cpu()};
}

void TorchWarnings::process(const c10::Warning& warning) {
  const c10::SourceLocation& place = warning.source_location();
  if (!seen_.emplace(place.file, place.line).second) {
    return;
  }
  // The Reducer compares even the strides of dimensions of size 1, which mean nothing.
  if (warning.msg().starts_with("Grad strides do not match")) {
    log_->debug(warning.msg());
  } else {
    log_->warn(warning.msg());
  }
}

}  // namespace trainer::cli
