#pragma once

#include "core/train/session.h"
#include "tests/support/ranks.h"
#include "tests/support/sandbox.h"

namespace trainer::test {

/// The surroundings for a Session in this process. Its components are registered without a plugin:
/// the model y = w * x, with w = 0 at first, learns y = 2 * x from the points x = 1 ... 6, by SGD
/// with a rate of 0.01 on the mean squared error, in global batches of 2.
struct TinyRun {
  explicit TinyRun(const std::vector<std::string>& overrides = {},
                   const core::Group& group = one_rank());
  static const core::Group& one_rank();

  core::Config config;
  std::vector<std::string> warnings;
  core::Log log;
  core::Interrupts interrupts;
  core::RankContext rank;
};

/// The model's w.
double weight_of(core::Session& session);

/// Appends a word to `words` for each event from now on.
void record_events(core::Session& session, std::string& words);

}  // namespace trainer::test
