#pragma once

#include <trainer/component.h>

#include <cstdint>
#include <functional>

namespace trainer {

namespace detail {
class EventsHost;
}

/// Every event happens on every rank. A resumed run starts with kStart, and does not repeat the
/// kEpochStart of an epoch that had begun. An epoch that the run's end cuts short has no kEpochEnd.
/// -V has only kStart, kValidationStart, kValidationEnd and kEnd; --predict only kStart and kEnd.
enum class Event : std::uint8_t {
  kStart,
  kEpochStart,
  kStepStart,
  kStepEnd,
  kEpochEnd,
  kValidationStart,
  kValidationEnd,  ///< follows every kValidationStart, even if a signal cut validation short
  kScored,         ///< Context::scores has new results
  kCheckpoint,     ///< just before the state is saved
  kEnd,
};

class TRAINER_API Events {
 public:
  explicit Events(detail::EventsHost& host) : host_(&host) {}

  /// Handlers run in the order of subscription. They read and act through their Context.
  void on(Event event, std::function<void()> handler);

 private:
  detail::EventsHost* host_;
};

/// Opt-in for any component that wants events. The host calls it once, after construction.
class TRAINER_API Subscribes {
 public:
  virtual ~Subscribes();
  virtual void subscribe(Events& events) = 0;
};

/// A component that does nothing but react to events.
class TRAINER_API Callback : public Component, public Subscribes {
 public:
  static constexpr Kind kKind = Kind::kCallback;
  ~Callback() override;
};

}  // namespace trainer
