#pragma once

#include <trainer/args.h>

#include <string>

namespace standard {

/// The two tensors that a loss or a metric compares.
struct Compared {
  std::string output = "output";
  std::string target = "target";

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("output", &Compared::output,
               "The name of the model's output that is compared with the target.");
    args.field("target", &Compared::target,
               "The name of the batch's tensor that holds the target.");
  }
};

/// The same, for scores over classes.
struct ComparedClasses : Compared {
  int64_t class_dim = 1;
  int64_t ignore_index = -100;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    Compared::describe(args);
    args.field("class_dim", &ComparedClasses::class_dim,
               "The dimension of the output that holds the classes. -1 is the last one.");
    args.field("ignore_index", &ComparedClasses::ignore_index,
               "Targets with this value are left out.");
  }
};

}  // namespace standard
