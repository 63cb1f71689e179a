#include "core/train/device_setup.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/autocast_mode.h>
#include <torch/cuda.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/dist/threads.h"
#include "core/plugin/runtime_plugins.h"
#include "sdk/host/kernels.h"

namespace trainer::core {
namespace {

const std::map<std::string, c10::ScalarType>& precisions() {
  static const std::map<std::string, c10::ScalarType> named = {
      {"fp32", c10::kFloat}, {"bf16", c10::kBFloat16}, {"fp16", c10::kHalf}};
  return named;
}

c10::ScalarType choose_precision(const MetaSettings& meta, c10::Device device, bool has_fast_bf16,
                                 Log& log) {
  const c10::ScalarType asked = precisions().at(meta.precision);
  if (device.is_cuda()) {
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

void seed_generator(c10::Device device, std::uint64_t value) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(value);
}

}  // namespace

std::string Runtime::to_string() const {
  const auto named =
      std::ranges::find(precisions(), precision, [](const auto& entry) { return entry.second; });
  return fmt::format("on {}, with {} each, in {}{}{}", device.is_cpu() ? "the CPU" : "CUDA",
                     counted(threads, "thread"), named->first, kernels.empty() ? "" : ", with ",
                     fmt::join(kernels, " and "));
}

void Runtime::seed(std::uint64_t value) const {
  seed_generator(c10::kCPU, value);
  if (!device.is_cpu()) {
    seed_generator(device, value);
  }
}

int visible_gpus(const MetaSettings& meta) {
  const int count = meta.device == "cpu" ? 0 : static_cast<int>(torch::cuda::device_count());
  if (meta.device == "cuda" && count == 0) {
    fail(
        "meta.device is \"cuda\", but LibTorch sees no GPU\non a machine with one, tools/run "
        "builds for it; or "
        "set meta.device to \"cpu\"");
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
    at::accelerator::setDeviceIndex(device.index());
  }
  runtime.precision = choose_precision(meta, device, has_fast_bf16, log);

  at::Context& context = at::globalContext();
  context.setUserEnabledCuDNN(meta.cudnn_enable);
  context.setBenchmarkCuDNN(!meta.keep_reproducibility);
  if (meta.keep_reproducibility) {
    context.setDeterministicCuDNN(true);
    context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  }
  return runtime;
}

Autocast::Autocast(const Runtime& runtime) : runtime_(&runtime) {
  if (runtime.precision != c10::kFloat) {
    at::autocast::set_autocast_dtype(runtime.device.type(), runtime.precision);
    at::autocast::set_autocast_enabled(runtime.device.type(), true);
  }
}

Autocast::~Autocast() {
  if (runtime_->precision != c10::kFloat) {
    at::autocast::set_autocast_enabled(runtime_->device.type(), false);
    // The cache holds cast copies of the weights, which the next update makes stale.
    at::autocast::clear_cache();
  }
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

}  // namespace trainer::core
