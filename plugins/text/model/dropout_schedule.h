#pragma once

#include <trainer/args.h>
#include <trainer/progress.h>

#include <algorithm>
#include <cmath>

namespace text {

/// A dropout probability that changes with the step.
struct DropoutSchedule {
  std::string shape = "linear";
  double from = 0;
  double to = 0;
  int64_t start_step = 0;
  std::optional<int64_t> end_step;
  int64_t cycles = 1;

  static void describe(trainer::Args<DropoutSchedule>& args) {
    using O = DropoutSchedule;
    args.field("shape", &O::shape,
               "With linear, the probability goes once from one value to the other. With triangle, "
               "it goes there and back in each cycle.")
        .choices({"linear", "triangle"});
    args.field("from", &O::from, "The dropout probability until start_step.")
        .required()
        .min(0)
        .below(1);
    args.field("to", &O::to,
               "The dropout probability from end_step on, or at each triangle's peak.")
        .required()
        .min(0)
        .below(1);
    args.field("start_step", &O::start_step,
               "The step, counted from 0, at which the probability starts to change.")
        .min(0);
    args.field(
            "end_step", &O::end_step,
            "The step at which the line or the last triangle ends. By default it is the run's end.")
        .min(1);
    args.field("cycles", &O::cycles, "The number of triangles between start_step and end_step.")
        .min(1);
  }

  double at(const trainer::Progress& progress) const {
    const int64_t length = end_step.value_or(progress.total_steps()) - start_step;
    const int64_t period = std::max<int64_t>(1, shape == "linear" ? length : length / cycles);
    const int64_t done = std::max<int64_t>(0, progress.step() - start_step);
    const auto share = [&](int64_t steps) {
      return static_cast<double>(steps) / static_cast<double>(period);
    };
    return std::lerp(from, to,
                     shape == "linear" ? std::min(1.0, share(done))
                                       : 1 - std::abs((2 * share(done % period)) - 1));
  }
};

}  // namespace text
