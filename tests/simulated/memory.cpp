#include <ATen/ATen.h>
#include <c10/core/CPUAllocator.h>

#include <bit>

#include "tests/simulated/device.h"

namespace trainer::simulated {
namespace {

/// Device memory owns a CPU storage. Its address has a bit set that no valid address has.
c10::DataPtr device_pointer(const c10::Storage& host, c10::Device device) {
  const auto address = std::bit_cast<std::uintptr_t>(host.data());
  return {std::bit_cast<void*>(address == 0 ? 0 : address | (std::uintptr_t{1} << 62U)),
          new c10::Storage(host), [](void* owner) { delete static_cast<c10::Storage*>(owner); },
          device};
}

class DeviceAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    return device_pointer(
        {{}, static_cast<std::int64_t>(bytes), c10::GetCPUAllocator(), /*resizable=*/true},
        current_device());
  }
  void copy_data(void* /*target*/, const void* /*source*/, std::size_t /*bytes*/) const override {
    TORCH_CHECK(false, "the simulated device has no lazy copies");
  }
};

at::Tensor shaped_like(const at::Tensor& model, c10::Storage storage, c10::DispatchKey key) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(key), model.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(),
                                                      model.storage_offset());
  tensor._set_conj(model.is_conj());
  tensor._set_neg(model.is_neg());
  return tensor;
}

}  // namespace

c10::Allocator& allocator() {
  static DeviceAllocator instance;
  return instance;
}

bool is_simulated(const at::Tensor& tensor) { return tensor.device().type() == kType; }

at::Tensor on_host(const at::Tensor& tensor) {
  return is_simulated(tensor)
             ? shaped_like(tensor,
                           *static_cast<c10::Storage*>(tensor.storage().data_ptr().get_context()),
                           c10::DispatchKey::CPU)
             : tensor;
}

at::Tensor on_device(const at::Tensor& tensor) {
  return shaped_like(tensor,
                     {{},
                      tensor.storage().sym_nbytes(),
                      device_pointer(tensor.storage(), current_device()),
                      &allocator(),
                      /*resizable=*/true},
                     c10::DispatchKey::PrivateUse1);
}

void follow(const at::Tensor& tensor, const at::Tensor& host) {
  tensor.storage().set_data_ptr_noswap(device_pointer(host.storage(), tensor.device()));
  tensor.storage().set_nbytes(host.storage().nbytes());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(host.sizes(), host.strides(),
                                                      host.storage_offset());
}

}  // namespace trainer::simulated
