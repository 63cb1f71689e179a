#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <iomanip>
#include <thread>

#include "probe.h"

namespace probe {
namespace {

struct FaultOptions {
  int64_t rank = 0;
  int64_t step = 0;
  std::string action;
  std::string at = "step";
  bool once = false;

  static void describe(Args<FaultOptions>& args) {
    using O = FaultOptions;
    args.field("rank", &O::rank, "Where it happens.");
    args.field("step", &O::step, "After how many steps.");
    args.field("action", &O::action, "What happens.")
        .required()
        .choices({"throw", "throw_number", "segv", "kill", "exit", "hang", "suspend", "sigterm",
                  "sigusr1", "sleep", "stop", "freeze", "poison", "limit_files", "pause"});
    args.field("at", &O::at, "The event.").choices({"construction", "step", "validation"});
    args.field("once", &O::once, "Not again in this run folder.");
  }
};

class Fault : public trainer::Callback {
 public:
  Fault(FaultOptions options, const Context& context)
      : options_(std::move(options)), context_(context) {
    if (options_.at == "construction") {
      strike_if_due();
    }
  }

  void subscribe(trainer::Events& events) override {
    events.on(options_.at == "step" ? Event::kStepEnd : Event::kValidationStart,
              [this] { strike_if_due(); });
    events.on(Event::kStart, [this] { saves_begun_ = saves_logged(); });
    events.on(Event::kCheckpoint, [this] { ++saves_begun_; });
  }

 private:
  int64_t saves_logged() const {
    std::ifstream log(context_.run_folder() / "logs/rank0.log");
    int64_t count = 0;
    for (std::string line; std::getline(log, line);) {
      count += line.find("saved the checkpoint of step") == std::string::npos ? 0 : 1;
    }
    return count;
  }

  /// Another thread writes checkpoints, and which of them a fault leaves must not depend on the
  /// disk's speed. tools/fault-test is what strikes in the middle of one.
  void await_saves() const {
    while (saves_logged() < saves_begun_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  void strike_if_due() const {
    const int64_t step = options_.at == "construction" ? 0 : context_.progress().step();
    if (context_.rank() != options_.rank || step != options_.step) {
      return;
    }
    const auto marker = context_.run_folder() / c10::str(options_.action, "-", options_.step);
    if (!options_.once || !std::filesystem::exists(marker)) {
      await_saves();
      std::ofstream(marker) << ::getpid();
      strike(options_.action);
    }
  }

  void strike(const std::string& action) const {
    const std::map<std::string, int> signals = {{"segv", SIGSEGV},
                                                {"kill", SIGKILL},
                                                {"suspend", SIGSTOP},
                                                {"sigterm", SIGTERM},
                                                {"sigusr1", SIGUSR1}};
    TORCH_CHECK(action != "throw", "the probe struck");
    if (signals.contains(action)) {
      static_cast<void>(std::raise(signals.at(action)));
    } else if (action == "throw_number") {
      throw 7;  // NOLINT(*-exception-baseclass): the point of this action
    } else if (action == "exit") {
      ::_exit(0);
    } else if (action == "sleep") {
      std::this_thread::sleep_for(std::chrono::milliseconds(400));
    } else if (action == "stop") {
      context_.request_stop("the probe has seen enough");
    } else if (action == "freeze") {
      context_.parameters().front().second.requires_grad_(false);
    } else if (action == "poison") {
      context_.parameters().front().second.detach().fill_(INFINITY);
    } else if (action == "limit_files") {
      const rlimit limit{.rlim_cur = 100'000, .rlim_max = 100'000};
      ::setrlimit(RLIMIT_FSIZE, &limit);
    }
    while (action == "pause" && !std::filesystem::exists("go-on")) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    while (action == "hang") {  // NOLINT(bugprone-infinite-loop): the point of this action
      ::pause();
    }
  }

  FaultOptions options_;
  Context context_;
  int64_t saves_begun_ = 0;
};

/// Writes what each rank holds, and which events it sees, to watch-<rank>.txt.
class Watch : public trainer::Callback {
 public:
  explicit Watch(const Context& context) : context_(context) {}

  void subscribe(trainer::Events& events) override {
    const std::map<Event, const char*> names = {{Event::kStart, "start"},
                                                {Event::kEpochStart, "epoch_start"},
                                                {Event::kStepStart, "step_start"},
                                                {Event::kStepEnd, "step_end"},
                                                {Event::kEpochEnd, "epoch_end"},
                                                {Event::kValidationStart, "validation_start"},
                                                {Event::kValidationEnd, "validation_end"},
                                                {Event::kScored, "scored"},
                                                {Event::kCheckpoint, "checkpoint"},
                                                {Event::kEnd, "end"}};
    for (const auto& entry : names) {
      events.on(entry.first, [this, entry] {
        note(entry.second, entry.first == Event::kStart || entry.first == Event::kEnd);
      });
    }
  }

 private:
  void note(const char* event, bool with_weights) const {
    std::ofstream out(context_.run_folder() / c10::str("watch-", context_.rank(), ".txt"),
                      std::ios::app);
    out << event << " " << context_.progress().step();
    for (const auto& entry : with_weights ? context_.weights() : trainer::NamedTensors{}) {
      out << " " << std::setprecision(17) << entry.second.sum(torch::kDouble).item<double>();
    }
    out << "\n";
  }

  Context context_;
};

/// Logs the resident memory, a parallel loop's threads, an image and a sound.
class Reporter : public trainer::Callback {
 public:
  explicit Reporter(const Context& context) : context_(context) {}

  void subscribe(trainer::Events& events) override {
    events.on(Event::kStepEnd, [this] {
      double size = 0;
      double resident = 0;
      std::ifstream("/proc/self/statm") >> size >> resident;
      context_.log_scalar("resident_mb", resident * ::getpagesize() / 1e6);
      std::atomic<int> threads = 0;
      at::parallel_for(0, 100, 1, [&](int64_t /*first*/, int64_t /*end*/) { ++threads; });
      context_.log_scalar("loop_threads", threads);
    });
    events.on(Event::kScored, [this] {
      context_.log_image("colour", torch::arange(18, torch::kByte).view({3, 2, 3}));
      context_.log_image("grey", torch::tensor({{0.0, 0.5}, {1.0, 2.0}}));
      context_.log_audio("sound", torch::tensor({{0.0, 0.5, -1.0}, {1.0, 0.25, 0.0}}), 8000);
    });
  }

 private:
  Context context_;
};

}  // namespace

void add_callbacks(trainer::Registry& registry) {
  registry.add<Fault, FaultOptions>("Fault", "Goes wrong on request.");
  registry.add<Watch>("Watch", "Writes down events and weights.");
  registry.add<Reporter>("Reporter", "Logs memory and media.");
}

}  // namespace probe
