#include "plugins/runtime/cuda/step_graph.h"

#include <c10/util/ScopeExit.h>

#include "plugins/runtime/cuda/operator_trace.h"
#include "sdk/host/error.h"

namespace trainer::cuda {
namespace {

using Inputs = std::vector<at::Tensor>;

/// A capture follows so many equal steps, which also let cuDNN and cuBLAS set themselves up.
constexpr int kEqualStepsBeforeCapture = 3;
/// Only so many steps in a row may have the same shapes, and yet not be the same.
constexpr int kMaxUnequalSteps = 5;
/// After so many replays, one step runs in the ordinary way, to show that it is still the same.
constexpr int kReplaysBetweenChecks = 100;
/// A replay earns 1, a step that prepares a capture costs 1, and a capture costs more. When the
/// credit is used up, the shapes change too often for graphs to pay.
constexpr int kFullCredit = 50;
constexpr int kCostOfACapture = 10;

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

class CapturingStep : public host::StepGraph {
 public:
  CapturingStep(std::function<std::unique_ptr<Graph>()> make_graph, Messages messages)
      : make_graph_(std::move(make_graph)), messages_(std::move(messages)) {}

  bool run(const Inputs& inputs, const std::string& variant, const Work& work) override {
    std::string key = variant;
    for (const at::Tensor& input : inputs) {
      key +=
          fmt::format("{}{}{}", c10::toString(input.scalar_type()), input.sizes(), input.strides());
    }
    const bool fits = captured_ && captured_->key == key;
    if (fits && !expects_change_ && replays_ < kReplaysBetweenChecks) {
      replay(inputs);
      return true;
    }
    if (!has_given_up_ && !fits && key == previous_key_ &&
        equal_steps_ >= kEqualStepsBeforeCapture && capture(inputs, key, work)) {
      replay(inputs);
      return true;
    }
    if (has_given_up_) {
      captured_.reset();
      work(inputs, /*captures=*/false);
    } else if (fits) {
      check(run_traced(inputs, work, /*captures=*/false));
    } else {
      warm_up(key, run_traced(inputs, work, /*captures=*/false));
    }
    return false;
  }

  void trace(const std::function<void()>& code) override {
    tracing_ == nullptr ? code() : tracing_->record_forward(code);
  }

  void expect_change() override { expects_change_ = true; }

  void give_up(const std::string& reason) override {
    if (captured_) {
      captured_->key.clear();
    }
    if (!std::exchange(has_given_up_, true)) {
      messages_.warn("runs without a graph from here on, because " + reason);
    }
  }

 private:
  struct Captured {
    std::string key;
    Inputs inputs;
    OperatorTrace trace;
    std::unique_ptr<Graph> graph;
  };

  OperatorTrace run_traced(const Inputs& inputs, const Work& work, bool captures) {
    OperatorTrace trace(inputs);
    tracing_ = &trace;
    const auto stop = c10::make_scope_exit([&] { tracing_ = nullptr; });
    trace.record([&] { work(inputs, captures); });
    return trace;
  }

  void warm_up(const std::string& key, OperatorTrace trace) {
    std::string problem = trace.obstacle();
    const bool same_shapes = previous_ && key == previous_key_;
    if (problem.empty() && same_shapes) {
      problem = trace.difference_from(*previous_);
    }
    equal_steps_ = problem.empty() && same_shapes ? equal_steps_ + 1 : 1;
    unequal_steps_ = problem.empty() ? 0 : unequal_steps_ + 1;
    previous_key_ = key;
    previous_.emplace(std::move(trace));
    if (unequal_steps_ >= kMaxUnequalSteps) {
      give_up(problem);
    } else if (--credit_ < 0) {
      give_up(problem.empty() ? "its shapes or its operators change too often" : problem);
    }
  }

  bool capture(const Inputs& inputs, const std::string& key, const Work& work) {
    captured_.reset();
    credit_ -= kCostOfACapture;
    equal_steps_ = 0;
    Inputs copies;
    for (const at::Tensor& input : inputs) {
      copies.push_back(input.clone());
    }
    std::unique_ptr<Graph> graph = make_graph_();
    std::optional<OperatorTrace> trace;
    try {
      graph->capture([&] { trace.emplace(run_traced(copies, work, /*captures=*/true)); });
    } catch (const SpoiledCapture& error) {
      host::fail("the step cannot be captured as a CUDA graph: {}\nset meta.cuda_graphs to false",
                 first_line(error.what()));
    } catch (const std::exception& error) {
      // An error that has nothing to do with the capture comes again in the ordinary step.
      give_up("the capture failed: " + first_line(error.what()));
    }
    if (has_given_up_ || !trace.value().difference_from(previous_.value()).empty()) {
      return false;
    }
    captured_.emplace(Captured{.key = key,
                               .inputs = std::move(copies),
                               .trace = std::move(trace.value()),
                               .graph = std::move(graph)});
    replays_ = 0;
    expects_change_ = false;
    if (!std::exchange(has_captured_, true)) {
      messages_.info("was captured as a graph");
    }
    return true;
  }

  void replay(const Inputs& inputs) {
    const Captured& captured = captured_.value();
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      captured.inputs[index].copy_(inputs[index]);
    }
    captured.graph->replay();
    ++replays_;
    equal_steps_ = 0;
    credit_ = std::min(credit_ + 1, kFullCredit);
  }

  void check(const OperatorTrace& trace) {
    const std::string difference = trace.difference_from(captured_.value().trace);
    if (!difference.empty() && expects_change_) {
      captured_.value().key.clear();
    } else if (!difference.empty()) {
      give_up(fmt::format("{}; up to {} steps before this one repeated the old work in its place",
                          difference, replays_));
    }
    replays_ = 0;
    expects_change_ = false;
  }

  std::function<std::unique_ptr<Graph>()> make_graph_;
  Messages messages_;
  /// One with an empty key is out of date, and only waits for its results to be used.
  std::optional<Captured> captured_;
  std::optional<OperatorTrace> previous_;
  std::string previous_key_;
  OperatorTrace* tracing_ = nullptr;
  int equal_steps_ = 0;
  int unequal_steps_ = 0;
  int replays_ = 0;
  int credit_ = kFullCredit;
  bool expects_change_ = false;
  bool has_captured_ = false;
  bool has_given_up_ = false;
};

}  // namespace

std::unique_ptr<host::StepGraph> make_step_graph(std::function<std::unique_ptr<Graph>()> make_graph,
                                                 host::StepGraph::Messages messages) {
  return std::make_unique<CapturingStep>(std::move(make_graph), std::move(messages));
}

}  // namespace trainer::cuda
