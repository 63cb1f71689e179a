#pragma once

#include "core/base/text.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {

/// A copy of the build whose GPUs are those of device.h, in the folder "simulated".
class WithSimulatedGpu : public EndToEnd {
 protected:
  WithSimulatedGpu() {
    for (const char* folder : {"bin", "lib/trainer/backends", "lib/trainer/devices"}) {
      fs::create_directories(fs::path("simulated") / folder);
    }
    fs::copy_file(build_folder() / "bin/trainer", "simulated/bin/trainer");
    for (const char* part : {"share", "lib/libtrainer_sdk.so.1", "lib/trainer/plugins",
                             "lib/trainer/formats", "lib/trainer/training"}) {
      fs::create_symlink(build_folder() / part, fs::path("simulated") / part);
    }
    for (const char* role : {"backends/nccl.so", "devices/simulated.so"}) {
      fs::create_symlink(build_folder() / "tests/simulated_device.so",
                         fs::path("simulated/lib/trainer") / role);
    }
  }

  static Words simulated_command(const Words& arguments, const Words& environment = {}) {
    return surroundings() + environment + Words{"simulated/bin/trainer"} + arguments;
  }

  /// `trainer -C base.toml -o FOLDER ARGUMENTS`, which must end with `status`.
  static Outcome simulate(const std::string& folder, const Words& arguments,
                          const Words& environment = {}, int status = 0) {
    fs::remove("simulated-0.log");
    Outcome outcome =
        Process(simulated_command(Words{"-C", "base.toml", "-o", folder} + arguments, environment))
            .wait();
    EXPECT_EQ(outcome.status, status) << outcome;
    return outcome;
  }

  /// Each update ends by sending its six numbers to the host, without waiting for them.
  static constexpr const char* kEndOfUpdate = "copy to the host: 24 bytes";

  /// What else the device has logged between the ends of two updates, which are counted from 1.
  static Words between_updates(int first, int last, const fs::path& file = "simulated-0.log") {
    Words lines;
    int updates = 0;
    for (const std::string& line : core::split(read(file), '\n')) {
      if (line == kEndOfUpdate) {
        ++updates;
      } else if (updates >= first && updates < last) {
        lines.push_back(line);
      }
    }
    EXPECT_GE(updates, last) << file;
    return lines;
  }

  /// The flags for probe.Habit, on a model that has no habits of its own.
  static Words habit(const std::string& name) {
    const std::string sizes = "{ in_features = 4, hidden = [8], num_classes = 3 }";
    return set({"loss_function={ path = 'probe.Habit', args.habit = '" + name + "' }",
                "model={ path = 'vision.MLP', args = " + sizes + " }", "validation_dataset=false",
                "train_dataset.args.size=80", "trainer.train.log_interval=100"});
  }
};

}  // namespace trainer::test
