#pragma once

// All that a plugin needs, beside <torch/torch.h>.

#include <trainer/args.h>
#include <trainer/callback.h>
#include <trainer/context.h>
#include <trainer/dataset.h>
#include <trainer/detail/stamp.h>
#include <trainer/loss.h>
#include <trainer/metric.h>
#include <trainer/model.h>
#include <trainer/optimizer.h>
#include <trainer/predict.h>
#include <trainer/registry.h>
#include <trainer/scheduler.h>
#include <trainer/state.h>
#include <trainer/trainer.h>

/// A plugin's entry point, once in each library:
///
///     TRAINER_PLUGIN("demo", "1.0.0", registry) {
///       registry.add<Net, Options>("Net", "A small network.");
///     }
///
/// A config then names it "demo.Net". `modules` is one name, or several with spaces between.
/// `version` is numbers with dots, which configs can require; "-rc1" or "+cuda" may follow.
// NOLINTBEGIN(bugprone-macro-parentheses): a parameter's name takes none
#define TRAINER_PLUGIN(modules, version, registry)                                               \
  TRAINER_DETAIL_STAMP("modules=" modules "\nversion=" version "\n" TRAINER_DETAIL_BUILD_FACTS); \
  extern "C" TRAINER_API void trainer_register_plugin(::trainer::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses)
