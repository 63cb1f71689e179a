#include "core/data/custom_order.h"

#include "core/base/error.h"
#include "core/base/error_context.h"

namespace trainer::core {
namespace {

EpochOrders::Order checked(EpochOrders::Order order, std::int64_t length, std::int64_t samples) {
  if (std::ssize(order) != length) {
    throw std::invalid_argument(
        fmt::format("its order has {} indices, and an epoch has {} samples", order.size(), length));
  }
  for (const std::int64_t index : order) {
    if (index < 0 || index >= samples) {
      throw std::invalid_argument(fmt::format(
          "its order has the index {}, and the dataset has {} samples", index, samples));
    }
  }
  return order;
}

}  // namespace

void use_sampler(DataSource& source, const Sampler& sampler, const Label& label) {
  const std::int64_t length = guarded(label, [&] { return sampler.size(); });
  if (length < 1) {
    throw SharedError(label.text + " chooses no samples");
  }
  source.sampler.epoch_size = length;
  source.sampler.may_repeat = true;
  source.sampler.orders = std::make_shared<EpochOrders>(
      [&sampler, label, length, samples = source.dataset_size](std::int64_t epoch, Random& random) {
        return guarded(label,
                       [&] { return checked(sampler.order(epoch, random), length, samples); });
      });
}

void use_own_shuffle(DataSource& source) {
  const auto* dataset = dynamic_cast<const ShufflesItself*>(source.dataset);
  if (dataset == nullptr || !source.sampler.shuffle) {
    return;
  }
  source.sampler.orders =
      std::make_shared<EpochOrders>([dataset, label = source.label, samples = source.dataset_size](
                                        std::int64_t /*epoch*/, Random& random) {
        return guarded(label, [&] {
          EpochOrders::Order order = dataset->shuffled(random);
          return order.empty() ? order : checked(std::move(order), samples, samples);
        });
      });
}

}  // namespace trainer::core
