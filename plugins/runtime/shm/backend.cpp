// The "shm" backend, for CPU ranks that one process has forked.

#include "sdk/host/backend.h"

#include <ATen/ATen.h>

#include <cstring>

#include "plugins/runtime/common/future_work.h"
#include "plugins/runtime/shm/shared_region.h"

namespace trainer::shm {
namespace {

using WorkHandle = c10::intrusive_ptr<c10d::Work>;
using Slots = std::span<SharedRegion::Slot>;

enum class Collective : std::uint8_t { kSum, kBroadcast, kGather };

/// The three collectives that a run uses. Each is done when it returns: on a CPU, a thread that
/// worked beside the backward pass would only take a core from it.
class SharedMemoryBackend : public c10d::Backend {
 public:
  SharedMemoryBackend(int rank, int world_size, SharedRegion& region)
      : Backend(rank, world_size), region_(&region) {}

  // NOLINTNEXTLINE(readability-const-return-type): c10d's signature
  const std::string getBackendName() const override { return "shm"; }

  /// Each rank adds up its share of a piece, in rank order, so all end with the same bits.
  WorkHandle allreduce(std::vector<at::Tensor>& tensors,
                       const c10d::AllreduceOptions& options) override {
    TORCH_CHECK(options.reduceOp == c10d::ReduceOp::SUM, "the shm backend only sums");
    const at::NoGradGuard no_grad;
    const at::Tensor own = tensors.at(0).contiguous();
    exchange(Collective::kSum, own, true, [&](Slots slots, std::size_t offset, std::size_t bytes) {
      const auto count = static_cast<int64_t>(bytes / own.itemsize());
      const int64_t first = count * getRank() / getSize();
      const int64_t end = count * (getRank() + 1) / getSize();
      const auto share_of = [&](SharedRegion::Slot& slot) {
        return at::from_blob(slot.bytes + (first * own.element_size()), {end - first},
                             own.options());
      };
      for (SharedRegion::Slot& slot : slots.subspan(1)) {
        share_of(slots.front()).add_(share_of(slot));
      }
      region_->barrier();
      receive(own, offset, slots.front(), bytes);
    });
    return completed(tensors, {own});
  }

  WorkHandle broadcast(std::vector<at::Tensor>& tensors,
                       const c10d::BroadcastOptions& options) override {
    const at::Tensor own = tensors.at(0).contiguous();
    exchange(Collective::kBroadcast, own, options.rootRank == getRank(),
             [&](Slots slots, std::size_t offset, std::size_t bytes) {
               receive(own, offset, slots.begin()[options.rootRank], bytes);
             });
    return completed(tensors, {own});
  }

  WorkHandle allgather(std::vector<std::vector<at::Tensor>>& outputs,
                       std::vector<at::Tensor>& inputs,
                       const c10d::AllgatherOptions& /*options*/) override {
    const at::Tensor own = inputs.at(0).contiguous();
    std::vector<at::Tensor> all(static_cast<std::size_t>(getSize()));
    std::ranges::generate(all, [&] { return at::empty_like(own); });
    exchange(Collective::kGather, own, true,
             [&](Slots slots, std::size_t offset, std::size_t bytes) {
               for (std::size_t rank = 0; rank < all.size(); ++rank) {
                 receive(all[rank], offset, slots[rank], bytes);
               }
             });
    return completed(outputs.at(0), all);
  }

 private:
  /// Piece by piece: fills this rank's slot if it `sends`, and calls `use` once all have.
  template <class Use>
  void exchange(Collective collective, const at::Tensor& own, bool sends, const Use& use) {
    TORCH_CHECK(own.is_cpu(), "the shm backend takes only tensors on the CPU; use -d gloo");
    const std::uint64_t purpose = (own.nbytes() << 2U) | static_cast<std::uint64_t>(collective);
    for (std::size_t offset = 0; offset < own.nbytes(); offset += SharedRegion::kSlotBytes) {
      const std::size_t bytes = std::min(SharedRegion::kSlotBytes, own.nbytes() - offset);
      const Slots slots = region_->next_slots();
      SharedRegion::Slot& slot = slots.begin()[getRank()];
      slot.purpose = purpose;
      if (sends) {
        std::memcpy(slot.bytes, static_cast<const std::byte*>(own.const_data_ptr()) + offset,
                    bytes);
      }
      region_->barrier();
      TORCH_CHECK(std::ranges::count(slots, purpose, &SharedRegion::Slot::purpose) == getSize(),
                  "the ranks are out of step; all must optimize the same optimizers, and run the "
                  "same synchronised BatchNorm layers, in the same order");
      use(slots, offset, bytes);
    }
  }

  static void receive(const at::Tensor& tensor, std::size_t offset, const SharedRegion::Slot& slot,
                      std::size_t bytes) {
    std::memcpy(static_cast<std::byte*>(tensor.data_ptr()) + offset, slot.bytes, bytes);
  }

  static WorkHandle completed(const std::vector<at::Tensor>& results,
                              const std::vector<at::Tensor>& staged) {
    auto work = c10::make_intrusive<runtime::FutureWork>(results);
    work->deliver(staged);
    return work;
  }

  SharedRegion* region_;
};

class SharedMemoryPlugin : public host::BackendPlugin {
 public:
  bool serves_cpu() const override { return true; }
  void before_fork(int ranks) override { region_.emplace(ranks); }

  c10::intrusive_ptr<c10d::Backend> connect(const host::BackendOptions& options) override {
    return c10::make_intrusive<SharedMemoryBackend>(options.rank, options.world_size,
                                                    region_.value());
  }

 private:
  std::optional<SharedRegion> region_;
};

}  // namespace
}  // namespace trainer::shm

TRAINER_RUNTIME_PLUGIN(backends, trainer::shm::SharedMemoryPlugin)
