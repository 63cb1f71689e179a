#include "core/train/device_setup.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <fmt/ranges.h>

#include "core/base/text.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::core {
namespace {

void seed_generator(c10::Device device, std::uint64_t value) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(value);
}

}  // namespace

const std::map<std::string, c10::ScalarType>& precisions() {
  static const std::map<std::string, c10::ScalarType> named = {
      {"fp32", c10::kFloat}, {"bf16", c10::kBFloat16}, {"fp16", c10::kHalf}};
  return named;
}

int device_count(c10::DeviceType type) {
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::VirtualGuardImpl(type).deviceCount() : 0;
}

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

}  // namespace trainer::core
