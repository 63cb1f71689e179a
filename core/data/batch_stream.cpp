#include "core/data/batch_stream.h"

namespace trainer::core {

BatchStream::Batches BatchStream::read(DataPosition from, std::int64_t count) {
  DataLoader& loader =
      loader_ && from == next_ ? *loader_ : loader_.emplace(*source_, from.epoch, from.offset);
  Batches batches;
  for (next_ = from; loader.remaining() > 0 && std::ssize(batches.micro_batches) < count;) {
    const std::int64_t samples = batches.micro_batches.emplace_back(loader.next()).global_size;
    batches.samples += samples;
    next_.offset += samples;
  }
  if (loader.remaining() == 0) {
    loader_.reset();
    next_ = {.epoch = from.epoch + 1, .offset = 0};
  }
  batches.after = next_;
  return batches;
}

}  // namespace trainer::core
