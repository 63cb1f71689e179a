#pragma once

#include <trainer/version.h>

#include <cstdint>
#include <stdexcept>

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
  kSampler,
  kTransform,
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

/// Opt-in for trainers and metrics, to say that an extra call changes nothing that they do later.
/// The host then includes them when it tries a batch before the first step.
///
/// A model or a loss that opts in is also tried on each batch size that the run will have. If it is
/// Stateful, the host saves its state before those calls, and loads it afterwards.
class TRAINER_API Stateless {
 public:
  virtual ~Stateless();
};

/// Throw this when the first batch shows that the config's parts do not fit each other, such as a
/// model and its data. Before the first update, it counts as a mistake in the config: the exit
/// status is 2, and the run is not restarted. Later it is an error like any other.
class TRAINER_API SetupError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  ~SetupError() override;
};

}  // namespace trainer
