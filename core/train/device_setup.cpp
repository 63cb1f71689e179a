#include "core/train/device_setup.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <c10/core/impl/VirtualGuardImpl.h>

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

void seed_generator(c10::Device device, std::uint64_t value) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(value);
}

int device_count(c10::DeviceType type) {
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::VirtualGuardImpl(type).deviceCount() : 0;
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

host::DevicePlugin& device_plugin() {
  for (const std::string& name : runtime_plugin_names(host::DevicePlugin::kFolder)) {
    // It cannot be loaded beside a LibTorch that was built without CUDA.
    if (name != "cuda" || device_count(c10::kCUDA) > 0) {
      return runtime_plugin<host::DevicePlugin>(name);
    }
  }
  static host::DevicePlugin plain;
  return plain;
}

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

Autocast::Autocast(c10::Device device, c10::ScalarType precision)
    : device_(device.type()), enabled_(precision != c10::kFloat) {
  if (enabled_) {
    at::autocast::set_autocast_dtype(device_, precision);
    at::autocast::set_autocast_enabled(device_, true);
  }
}

Autocast::~Autocast() {
  if (enabled_) {
    at::autocast::set_autocast_enabled(device_, false);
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
