// As in ZeRO's first stage: all ranks have all gradients, and each updates a share of the weights.

#include <nlohmann/json.hpp>
#include <numeric>
#include <torch/csrc/distributed/c10d/comm.hpp>

#include "plugins/runtime/fine_tuning/features.h"

namespace trainer::fine_tuning {
namespace {

using host::TensorMap;

/// Vectorised kernels round a tensor's last elements differently. With cuts at multiples of this,
/// the same elements come last as without a cut.
constexpr std::int64_t kCutAlignment = 16;

/// Elements of a parameter, in the order of its memory.
struct Share {
  std::size_t parameter = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;

  /// `whole` has the parameter's shape and strides.
  at::Tensor of(const at::Tensor& whole) const {
    return count == whole.numel()
               ? whole.detach()
               : whole.detach().as_strided({count}, {1}, whole.storage_offset() + first);
  }
};

std::string parameter_of(const std::string& key) { return key.substr(0, key.rfind('.')); }

class Shard : public host::OptimizerShard {
 public:
  Shard(NamedTensors parameters, Ranks ranks)
      : parameters_(std::move(parameters)),
        ranks_(std::move(ranks)),
        shares_(static_cast<std::size_t>(ranks_.group->getSize())) {
    for (const auto& [name, parameter] : parameters_) {
      stand_ins_.emplace_back(name, parameter.variable_data().requires_grad_());
    }
  }

  const NamedTensors& stand_ins() const override { return stand_ins_; }

  double partition(bool may_slice) override {
    std::vector<std::size_t> order(parameters_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t index) { return tensor(index).numel(); });
    std::int64_t total = 0;
    for (const auto& entry : parameters_) {
      total += entry.second.numel();
    }
    const std::int64_t even = (total + std::ssize(shares_) - 1) / std::ssize(shares_);
    // The largest first, each to the rank that has least, and cut where that rank has enough.
    std::vector<std::int64_t> loads(shares_.size());
    for (const std::size_t index : order) {
      const bool slices = may_slice && tensor(index).is_non_overlapping_and_dense();
      for (std::int64_t first = 0; first < tensor(index).numel();) {
        const auto least = std::ranges::min_element(loads);
        const std::int64_t room =
            (even - *least + kCutAlignment - 1) / kCutAlignment * kCutAlignment;
        const std::int64_t left = tensor(index).numel() - first;
        const std::int64_t count = slices ? std::min(room, left) : left;
        shares_.begin()[least - loads.begin()][parameters_[index].first] = {
            .parameter = index, .first = first, .count = count};
        *least += count;
        first += count;
      }
    }
    point_stand_ins();
    return static_cast<double>(std::ranges::max(loads)) / static_cast<double>(total);
  }

  void step(const std::function<void()>& update) override {
    point_stand_ins();
    for (const auto& [name, share] : own()) {
      const at::Tensor& gradient = tensor(share.parameter).grad();
      stand_ins_[share.parameter].second.mutable_grad() =
          gradient.defined() ? share.of(gradient) : gradient;
    }
    update();
    for (const auto& entry : stand_ins_) {
      entry.second.mutable_grad().reset();
    }
  }

  void broadcast() override {
    constexpr std::size_t kBucketBytes = std::size_t{25} << 20U;
    for (int rank = 0; const auto& shares : shares_) {
      std::vector<at::Tensor> updated;
      for (const auto& [name, share] : shares) {
        if (tensor(share.parameter).grad().defined()) {
          updated.push_back(share.of(tensor(share.parameter)));
        }
      }
      if (!updated.empty()) {
        c10d::broadcast_coalesced(ranks_.group, updated, kBucketBytes, rank);
      }
      ++rank;
    }
  }

  TensorMap gather(const TensorMap& own_state) const override {
    nlohmann::json listing = nlohmann::json::object();
    for (const auto& [key, value] : own_state) {
      TORCH_CHECK(
          own().contains(parameter_of(key)), "the optimizer's state \"", key,
          "\" belongs to no parameter of this rank's share, as trainer::Shardable requires");
      listing[key] = {value.scalar_type(), value.sizes().vec()};
    }
    TensorMap whole;
    for (int rank = 0; const std::string& text : ranks_.all_gather(listing.dump())) {
      const nlohmann::json theirs = nlohmann::json::parse(text);
      for (const auto& [key, facts] : theirs.items()) {
        const Share& share = shares_.begin()[rank].at(parameter_of(key));
        const auto options =
            tensor(share.parameter).options().dtype(facts[0].get<at::ScalarType>());
        std::vector piece = {at::empty(facts[1].get<std::vector<std::int64_t>>(), options)};
        if (rank == ranks_.group->getRank()) {
          piece[0].copy_(own_state.at(key).detach());
        }
        ranks_.group->broadcast(piece, {.rootRank = rank})->wait();
        if (ranks_.group->getRank() == 0) {
          place(piece[0].cpu(), share, whole[key]);
        }
      }
      ++rank;
    }
    return whole;
  }

  TensorMap own_part(const TensorMap& whole) const override {
    TensorMap part;
    for (const auto& [key, value] : whole) {
      if (const auto found = own().find(parameter_of(key)); found != own().end()) {
        const Share& share = found->second;
        part[key] = is_slice(share) && value.sizes() == tensor(share.parameter).sizes()
                        ? share.of(like_parameter(share, value).copy_(value)).clone()
                        : value;
      }
    }
    return part;
  }

 private:
  const at::Tensor& tensor(std::size_t index) const { return parameters_[index].second; }
  const std::map<std::string, Share>& own() const {
    return shares_.begin()[ranks_.group->getRank()];
  }
  bool is_slice(const Share& share) const { return share.count < tensor(share.parameter).numel(); }

  at::Tensor like_parameter(const Share& share, const at::Tensor& state) const {
    return at::empty_like(tensor(share.parameter), state.options());
  }

  /// A count of steps is the same for each slice of a parameter.
  void place(const at::Tensor& piece, const Share& share, at::Tensor& whole) const {
    if (!is_slice(share) || piece.dim() == 0) {
      whole = piece;
      return;
    }
    if (!whole.defined()) {
      whole = like_parameter(share, piece);
    }
    share.of(whole).copy_(piece);
  }

  /// Before each step, since a callback may have given a parameter other memory.
  void point_stand_ins() const {
    for (const auto& [name, share] : own()) {
      stand_ins_[share.parameter].second.set_data(share.of(tensor(share.parameter)));
    }
  }

  NamedTensors parameters_;
  NamedTensors stand_ins_;
  Ranks ranks_;
  /// For each rank, by the parameters' names.
  std::vector<std::map<std::string, Share>> shares_;
};

}  // namespace

std::unique_ptr<host::OptimizerShard> shard(const NamedTensors& parameters,
                                            host::OptimizerShard::Ranks ranks) {
  return std::make_unique<Shard>(parameters, std::move(ranks));
}

}  // namespace trainer::fine_tuning
