#pragma once

#include <trainer/component.h>
#include <trainer/progress.h>

namespace trainer {

/// Gives the factor on the learning rate for the step about to be taken. One that is a pure
/// function of the progress resumes without any state.
class TRAINER_API Scheduler : public Component {
 public:
  static constexpr Kind kKind = Kind::kScheduler;
  ~Scheduler() override;

  virtual double factor(const Progress& progress) const = 0;
};

}  // namespace trainer
