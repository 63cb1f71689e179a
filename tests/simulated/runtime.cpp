#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/env.h>

#include <deque>
#include <fstream>
#include <thread>

#include "tests/simulated/device.h"

namespace trainer::simulated {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kAssertion =
    "CUDA error: device-side assert triggered\nCompile with `TORCH_USE_CUDA_DSA` for more.";

thread_local c10::DeviceIndex device_of_thread = 0;
std::atomic<bool> is_broken = false;

int setting(const char* name, int fallback) {
  const auto text = c10::utils::get_env(name);
  return text ? std::stoi(*text) : fallback;
}

/// A place in the device's one queue of work.
struct Mark {
  std::int64_t number = 0;
  Clock::time_point reached_at = {};
};

struct Queue {
  Mark last;
  std::deque<std::pair<std::int64_t, std::function<void()>>> deliveries;

  void wait_until(const Mark& mark) {
    std::this_thread::sleep_until(mark.reached_at);
    for (; !deliveries.empty() && deliveries.front().first <= mark.number; deliveries.pop_front()) {
      deliveries.front().second();
    }
  }
};

Queue& queue() {
  static Queue instance;
  return instance;
}

class Guard : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return count_; }
  c10::Device getDevice() const override { return current_device(); }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    device_of_thread = device.has_index() ? device.index() : device_of_thread;
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getStream(device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }

  void record(void** event, const c10::Stream& /*stream*/, const c10::DeviceIndex /*index*/,
              const c10::EventFlag /*flag*/) const override {
    Mark& last = queue().last;
    last = {.number = last.number + 1,
            .reached_at = std::max(last.reached_at, Clock::now()) + time_of_event_};
    delete static_cast<Mark*>(std::exchange(*event, new Mark(last)));
  }
  void destroyEvent(void* event, const c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Mark*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  void synchronizeEvent(void* event) const override {
    const Mark& mark = *static_cast<Mark*>(event);
    if (mark.number == queue().last.number) {
      log("wait: for the latest event");
    }
    queue().wait_until(mark);
  }

 private:
  c10::DeviceIndex count_ = static_cast<c10::DeviceIndex>(setting("SIMULATED_GPUS", 1));
  std::chrono::milliseconds time_of_event_{setting("SIMULATED_MS", 0)};
};

class PinnedAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    // Pinning memory makes a context on the calling thread's GPU. Here, that is an empty log.
    const std::ofstream context(c10::str("simulated-", int{device_of_thread}, ".log"),
                                std::ios::app);
    void* data = c10::alloc_cpu(bytes);
    return {data, data, &release, c10::kCPU};
  }
  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

 private:
  /// Like LibTorch's, it calls the device, and so throws from a destructor once that is broken.
  static void release(void* data) {
    TORCH_CHECK(!is_broken, kAssertion);
    c10::free_cpu(data);
  }
};

class Hooks : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return generator();
  }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    static PinnedAllocator instance;
    return &instance;
  }
};

}  // namespace

void register_runtime() {
  c10::register_privateuse1_backend("simulated");
  const c10::impl::DeviceGuardImplRegistrar registrar(kType, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::SetAllocator(kType, &allocator());
}

c10::Device current_device() { return {kType, device_of_thread}; }

at::Generator& generator() {
  static at::Generator instance = at::detail::createCPUGenerator();
  return instance;
}

void log(const std::string& line) {
  std::ofstream(c10::str("simulated-", int{device_of_thread}, ".log"), std::ios::app)
      << line + "\n";
}

void wait_for_device(const std::string& reason) {
  TORCH_CHECK(!is_capturing(), "called a synchronizing CUDA operation");
  log("wait: " + reason);
  queue().wait_until(queue().last);
}

void when_waited_for(std::function<void()> deliver) {
  queue().deliveries.emplace_back(++queue().last.number, std::move(deliver));
}

void fail_assertion() {
  is_broken = true;
  TORCH_CHECK(false, kAssertion);
}

}  // namespace trainer::simulated
