#pragma once

#include <trainer/version.h>

#include <cstdint>

namespace trainer {

enum class Kind : std::uint8_t {
  kModel,
  kLoss,
  kDataset,
  kTrainer,
  kOptimizer,
  kScheduler,
  kMetric,
  kCallback,
};

/// The base of all that a plugin registers. A component derives from the interface of its kind,
/// and from any opt-in interfaces, such as Stateful. No interface ever gains a virtual function.
///
/// Each rank makes its own components and calls them from its main thread, datasets apart.
/// To report a problem, throw any std::exception: the host adds the component and the rank.
class TRAINER_API Component {
 public:
  virtual ~Component();
};

}  // namespace trainer
