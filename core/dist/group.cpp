#include "core/dist/group.h"

#include <torch/csrc/distributed/c10d/comm.hpp>

#include "core/base/status.h"

namespace trainer::core {

Group::Group(const Membership& member, Rendezvous& rendezvous)
    : rank_(member.rank), size_(member.world_size) {
  if (size_ > 1) {
    group_ = connect(member, rendezvous);
  }
}

void Group::sum(const at::Tensor& tensor) const {
  if (std::vector tensors = {tensor}; group_) {
    waiting_for_peers([&] { group_->allreduce(tensors)->wait(); });
  }
}

void Group::barrier() const {
  if (group_) {
    all_gather(at::zeros({1}));
  }
}

void Group::broadcast(const std::vector<at::Tensor>& tensors) const {
  constexpr std::size_t kChunkBytes = std::size_t{64} << 20U;
  if (group_ && !tensors.empty()) {
    const at::NoGradGuard no_grad;
    waiting_for_peers([&] { c10d::broadcast_coalesced(group_, tensors, kChunkBytes); });
  }
}

std::vector<at::Tensor> Group::all_gather(const at::Tensor& own) const {
  std::vector<at::Tensor> input = {own};
  std::vector<std::vector<at::Tensor>> output(1);
  for (int rank = 0; rank < size_; ++rank) {
    output.front().push_back(at::empty_like(own));
  }
  waiting_for_peers([&] { group_->allgather(output, input)->wait(); });
  return output.front();
}

std::vector<std::string> Group::exchange_bytes(const std::string& own) const {
  if (!group_) {
    return {own};
  }
  const at::Tensor sizes = at::cat(all_gather(at::full({1}, std::ssize(own), at::kLong)));
  const at::Tensor padded = at::zeros({sizes.max().item<std::int64_t>() + 1}, at::kByte);
  own.copy(static_cast<char*>(padded.data_ptr()), own.size());
  std::vector<std::string> all;
  for (const at::Tensor& bytes : all_gather(padded)) {
    all.emplace_back(static_cast<const char*>(bytes.const_data_ptr()),
                     sizes[std::ssize(all)].item<std::int64_t>());
  }
  return all;
}

std::vector<Json> Group::exchange(const Json& own) const {
  std::string packed;
  Json::to_msgpack(own, packed);
  std::vector<Json> all;
  for (const std::string& bytes : exchange_bytes(packed)) {
    all.push_back(Json::from_msgpack(bytes));
  }
  return all;
}

}  // namespace trainer::core
