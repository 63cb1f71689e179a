#include "core/data/loader.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "core/base/error_context.h"
#include "core/data/collate.h"
#include "core/dist/threads.h"

namespace trainer::core {
namespace {

template <class Change>
void change_tensors(Batch& batch, const Change& change) {
  for (const auto& [name, tensor] : batch.tensors()) {
    batch.set(name, change(tensor));
  }
}

bool is_empty(const Batch& batch) { return batch.tensors().empty() && batch.texts().empty(); }

Batch read_samples(const DataSource& source, std::span<const std::int64_t> indices,
                   std::span<Random> randoms, std::vector<std::int64_t>& skipped) {
  if (const auto* whole = dynamic_cast<const ServesBatches*>(source.dataset);
      whole != nullptr && !source.by_sample) {
    if (Batch batch = whole->get_batch(indices, randoms); !is_empty(batch)) {
      return batch;
    }
  }
  std::vector<Batch> samples;
  std::vector<std::int64_t> kept;
  for (std::size_t at = 0; at < indices.size(); ++at) {
    try {
      Batch sample = source.dataset->get(indices[at], randoms[at]);
      if (sample.is_skipped()) {
        skipped.push_back(indices[at]);
      }
      if (!sample.is_skipped() || source.stream == Stream::kTrainSample) {
        samples.push_back(std::move(sample));
        kept.push_back(indices[at]);
      }
    } catch (...) {
      rethrow_from({.text = c10::str(source.label.text, ", sample ", indices[at])});
    }
  }
  if (samples.empty()) {
    return {};
  }
  const auto* custom = dynamic_cast<const Collates*>(source.dataset);
  const Batch collated = custom != nullptr ? custom->collate(samples) : Batch();
  return is_empty(collated) ? stack_samples(samples, kept) : collated;
}

void prepare_loader_thread(at::Device device) {
  compute_on_this_thread_only();
  // A new thread starts on GPU 0, where pinning memory would cost each rank a CUDA context.
  if (!device.is_cpu()) {
    c10::impl::VirtualGuardImpl(device.type()).uncheckedSetDevice(device);
  }
}

}  // namespace

MicroBatch DataSource::read(std::int64_t epoch, std::int64_t offset) const {
  MicroBatch part{.batch = {},
                  .indices = sampler.share(epoch, offset, rank, world_size),
                  .global_size = sampler.batch_size_at(offset)};
  std::vector<std::int64_t> rows = part.indices;
  if (pad_to_two_rows && rows.size() < 2) {
    const std::int64_t filler =
        part.empty() ? sampler.share(epoch, offset, 0, world_size).front() : rows.front();
    rows = std::vector<std::int64_t>(2, filler);
  }
  part.rows = std::ssize(rows);
  if (rows.empty()) {
    return part;
  }
  std::vector<Random> randoms;
  randoms.reserve(rows.size());
  // A sample that comes twice in an epoch is augmented anew. Padding copies the row before it.
  std::int64_t position = sampler.share_start(offset, part.empty() ? 0 : rank, world_size);
  for (const std::int64_t index : rows) {
    randoms.push_back(
        random_for(sampler.seed, stream, epoch, sampler.may_repeat ? position : index));
    position += randoms.size() < part.indices.size() ? 1 : 0;
  }
  const at::NoGradGuard no_grad;
  part.batch = guarded(label, [&] { return read_samples(*this, rows, randoms, part.skipped); });
  // A row of padding is no sample.
  part.skipped.resize(std::min(part.skipped.size(), part.indices.size()));
  if (stream != Stream::kTrainSample) {
    part.rows -= std::ssize(part.skipped);
    std::erase_if(part.indices,
                  [&](std::int64_t index) { return std::ranges::count(part.skipped, index) > 0; });
  }
  if (pin_memory && !device.is_cpu()) {
    change_tensors(part.batch, [](const at::Tensor& tensor) { return tensor.pin_memory(); });
  }
  return part;
}

DataLoader::DataLoader(const DataSource& source, std::int64_t epoch, std::int64_t offset)
    : source_(&source),
      remaining_(source.sampler.batches_from(offset)),
      prefetcher_(
          remaining_, source.workers,
          [&source, epoch, offset](std::int64_t number) {
            return source.read(epoch, offset + (number * source.sampler.global_batch));
          },
          [device = source.device] { prepare_loader_thread(device); }) {}

MicroBatch DataLoader::next() {
  const Activity activity(source_->label);
  MicroBatch part = prefetcher_.next();
  --remaining_;
  source_->label.monitor->report_progress();
  if (!source_->device.is_cpu()) {
    change_tensors(part.batch, [&](const at::Tensor& tensor) {
      return tensor.to(source_->device, /*non_blocking=*/true);
    });
  }
  return part;
}

}  // namespace trainer::core
