#include <torch/csrc/autograd/profiler_kineto.h>

#include "components.h"

namespace standard {
namespace {

namespace kineto = torch::autograd::profiler;
using torch::profiler::impl::ActivityType;
using trainer::Event;

struct ProfilerOptions {
  int64_t first_step = 10;
  int64_t steps = 3;
  bool record_shapes = false;
  bool profile_memory = false;

  static void describe(trainer::Args<ProfilerOptions>& args) {
    using O = ProfilerOptions;
    args.field("first_step", &O::first_step, "The first step to record, counted from 1.").min(1);
    args.field("steps", &O::steps, "How many steps to record.").min(1);
    args.field("record_shapes", &O::record_shapes, "Record each operation's input shapes.");
    args.field("profile_memory", &O::profile_memory, "Record memory allocations.");
  }
};

class Profiler : public trainer::Callback {
 public:
  Profiler(const ProfilerOptions& options, const trainer::Context& context)
      : options_(options), context_(context) {}
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Without Event::kEnd, LibTorch's profiler would stay on for the rest of the process.
  ~Profiler() override {
    if (recording_) {
      kineto::disableProfiler();
    }
  }

  void subscribe(trainer::Events& events) override {
    if (context_.run_folder().empty()) {
      return;
    }
    events.on(Event::kStepStart, [this] {
      if (context_.progress().step() + 1 == options_.first_step) {
        start();
      }
    });
    events.on(Event::kStepEnd, [this] {
      if (context_.progress().step() - options_.first_step + 1 == options_.steps) {
        finish();
      }
    });
    events.on(Event::kEnd, [this] { finish(); });
  }

 private:
  void start() {
    const torch::profiler::impl::ProfilerConfig config(torch::profiler::impl::ProfilerState::KINETO,
                                                       options_.record_shapes,
                                                       options_.profile_memory);
    std::set activities = {ActivityType::CPU};
    if (context_.device().is_cuda()) {
      activities.insert(ActivityType::CUDA);
    }
    kineto::prepareProfiler(config, activities);
    kineto::enableProfiler(config, activities);
    recording_ = true;
  }

  void finish() {
    if (!std::exchange(recording_, false)) {
      return;
    }
    const auto file = context_.run_folder() / "profile" /
                      c10::str("step-", options_.first_step, "-rank", context_.rank(), ".json");
    std::filesystem::create_directories(file.parent_path());
    kineto::disableProfiler()->save(file);
    context_.info("wrote the Chrome trace " + file.string());
  }

  ProfilerOptions options_;
  trainer::Context context_;
  bool recording_ = false;
};

}  // namespace

void add_profiler(trainer::Registry& registry) {
  registry.add<Profiler, ProfilerOptions>("Profiler", "Writes a Chrome trace of chosen steps.");
}

}  // namespace standard
