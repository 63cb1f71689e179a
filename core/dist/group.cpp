#include "core/dist/group.h"

#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/comm.hpp>

#include "core/dist/gloo.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::core {

Group::Group(const GroupOptions& options, const std::function<SharedStore()>& join)
    : rank_(options.rank), size_(options.world_size), monitor_(options.monitor) {
  if (size_ == 1 && !options.connect_alone) {
    return;
  }
  if (options.backend != kGloo) {
    plugin_ = &runtime_plugin<host::BackendPlugin>(options.backend);
  }
  host::BackendOptions own{.rank = rank_, .world_size = size_};
  c10::intrusive_ptr<c10d::Store> store = c10::make_intrusive<c10d::HashStore>();
  c10::intrusive_ptr<c10d::Backend> gloo;
  if (plugin_ == nullptr || !plugin_->serves_cpu()) {
    const SharedStore shared = size_ > 1 ? join() : SharedStore{.store = store};
    plugin_ = shared.only_gloo ? nullptr : plugin_;
    own.store = store = shared.store;
    own.share_loopback = !shared.own_host;
    wait_for([&] { gloo = connect_gloo(own, shared.own_host.value_or("127.0.0.1")); });
    own.store = c10::make_intrusive<c10d::PrefixStore>(options.backend, store);
  }
  using Type = c10d::ProcessGroup::BackendType;
  const Type type = plugin_ == nullptr ? Type::GLOO : plugin_->type();
  const auto chosen = plugin_ == nullptr ? gloo : plugin_->connect(own);
  process_group_ = c10::make_intrusive<c10d::ProcessGroup>(store, rank_, size_);
  if (gloo && plugin_ != nullptr) {
    // As init_process_group's device_id does. Some releases' NCCL backend connects only then.
    process_group_->setBoundDeviceId(options.gpu);
  }
  process_group_->setBackend(c10::kCPU, gloo ? Type::GLOO : type, gloo ? gloo : chosen);
  if (const auto gpu = options.gpu) {
    wait_for([&] { process_group_->setBackend(gpu->type(), type, chosen); });
  }
  process_group_->setDefaultBackend(type);
}

void Group::disconnect() const {
  barrier();
  if (plugin_ != nullptr) {
    plugin_->disconnect();
  }
}

void Group::wait_for(const std::function<void()>& collective) const {
  set_waiting(true);
  collective();
  set_waiting(false);
}

void Group::all_reduce(const at::Tensor& tensor) const {
  if (std::vector tensors = {tensor}; size_ > 1) {
    wait_for([&] { process_group()->allreduce(tensors)->wait(); });
  }
}

void Group::barrier() const {
  if (size_ > 1) {
    all_gather_tensor(at::zeros({1}));
  }
}

void Group::broadcast(const std::vector<at::Tensor>& tensors) const {
  constexpr std::size_t kChunkBytes = std::size_t{64} << 20U;
  if (size_ > 1 && !tensors.empty()) {
    const at::NoGradGuard no_grad;
    wait_for([&] { c10d::broadcast_coalesced(process_group(), tensors, kChunkBytes); });
  }
}

std::vector<at::Tensor> Group::all_gather_tensor(const at::Tensor& own) const {
  std::vector<at::Tensor> input = {own};
  std::vector<std::vector<at::Tensor>> output(1);
  for (int rank = 0; rank < size_; ++rank) {
    output.front().push_back(at::empty_like(own));
  }
  wait_for([&] { process_group()->allgather(output, input)->wait(); });
  return output.front();
}

std::vector<std::string> Group::all_gather_bytes(const std::string& own) const {
  if (size_ == 1) {
    return {own};
  }
  const at::Tensor sizes = at::cat(all_gather_tensor(at::full({1}, std::ssize(own), at::kLong)));
  const at::Tensor padded = at::zeros({sizes.max().item<std::int64_t>() + 1}, at::kByte);
  own.copy(static_cast<char*>(padded.data_ptr()), own.size());
  std::vector<std::string> all;
  for (const at::Tensor& bytes : all_gather_tensor(padded)) {
    all.emplace_back(static_cast<const char*>(bytes.const_data_ptr()),
                     sizes[std::ssize(all)].item<std::int64_t>());
  }
  return all;
}

std::vector<Json> Group::all_gather(const Json& own) const {
  std::string packed;
  Json::to_msgpack(own, packed);
  std::vector<Json> all;
  for (const std::string& bytes : all_gather_bytes(packed)) {
    all.push_back(Json::from_msgpack(bytes));
  }
  return all;
}

}  // namespace trainer::core
