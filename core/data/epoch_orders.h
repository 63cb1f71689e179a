#pragma once

#include <trainer/random.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace trainer::core {

/// The orders that a plugin lists for each epoch. It keeps the latest. Any thread may use it.
class EpochOrders {
 public:
  using Order = std::vector<std::int64_t>;
  using Make = std::function<Order(std::int64_t epoch, Random& random)>;

  explicit EpochOrders(Make make) : make_(std::move(make)) {}

  std::shared_ptr<const Order> get(std::int64_t epoch, Random random) {
    const std::scoped_lock lock(mutex_);
    if (!latest_ || epoch != epoch_) {
      latest_.reset();
      latest_ = std::make_shared<const Order>(make_(epoch, random));
      epoch_ = epoch;
    }
    return latest_;
  }

 private:
  Make make_;
  std::mutex mutex_;
  std::int64_t epoch_ = 0;
  std::shared_ptr<const Order> latest_;
};

}  // namespace trainer::core
