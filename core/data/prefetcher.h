#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace trainer::core {

/// Gives `make(0)`, `make(1)`, ... in that order, made ahead of time by worker threads. An
/// exception from `make` is thrown in its item's turn. With no workers, `next` does the work.
template <class Item>
class Prefetcher {
 public:
  Prefetcher(std::int64_t count, std::int64_t workers, std::function<Item(std::int64_t)> make,
             const std::function<void()>& prepare_thread)
      : count_(count), ahead_(2 * workers), make_(std::move(make)) {
    for (std::int64_t worker = 0; worker < std::min(workers, count); ++worker) {
      workers_.emplace_back([this, prepare_thread](const std::stop_token& stop) {
        prepare_thread();
        work(stop);
      });
    }
  }

  Item next() {
    if (workers_.empty()) {
      return make_(taken_++);
    }
    std::unique_lock lock(mutex_);
    item_ready_.wait(lock, [&] { return ready_.contains(taken_); });
    auto item = ready_.extract(taken_++);
    lock.unlock();
    room_ready_.notify_one();
    return item.mapped().get();
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (room_ready_.wait(lock, stop, [&] {
      return started_ < std::min(count_, taken_ + ahead_);
    }) && !stop.stop_requested()) {
      const std::int64_t number = started_++;
      lock.unlock();
      std::packaged_task<Item(std::int64_t)> task(std::cref(make_));
      task(number);
      lock.lock();
      ready_.emplace(number, task.get_future());
      item_ready_.notify_one();
    }
  }

  std::int64_t count_;
  std::int64_t ahead_;
  std::function<Item(std::int64_t)> make_;
  std::mutex mutex_;
  std::condition_variable item_ready_;
  std::condition_variable_any room_ready_;
  std::int64_t started_ = 0;
  std::int64_t taken_ = 0;
  std::map<std::int64_t, std::future<Item>> ready_;
  std::vector<std::jthread> workers_;  // last, so that they stop before the rest is destroyed
};

}  // namespace trainer::core
