#pragma once

#include <fnmatch.h>
#include <torch/torch.h>
#include <trainer/plugin.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace standard {

struct GroupOptions {
  std::vector<std::string> match;
  std::optional<double> lr;
  std::optional<double> weight_decay;

  static void describe(trainer::Args<GroupOptions>& args) {
    args.field("match", &GroupOptions::match,
               "Patterns of the parameter names in this group, such as \"*.bias\".")
        .required();
    args.field("lr", &GroupOptions::lr, "This group's learning rate.").min(0);
    args.field("weight_decay", &GroupOptions::weight_decay, "This group's weight decay.").min(0);
  }
};

struct RateOptions {
  double lr = 1e-3;
  double weight_decay = 0;
  std::vector<GroupOptions> groups;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("lr", &RateOptions::lr, "The learning rate.").min(0);
    args.field("weight_decay", &RateOptions::weight_decay,
               "The weight decay, which pulls the weights toward zero.")
        .min(0);
    args.field("groups", &RateOptions::groups,
               "Groups of parameters with their own settings. A parameter joins the first one that "
               "matches.");
  }
};

/// What SGD and Adam share: parameter groups, and state that is saved by parameter name.
class GroupedOptimizer : public trainer::Optimizer, public trainer::FusesStep {
 public:
  double rate() const final { return rate_; }

  void step(double rate_factor) final { step_groups(rate_factor, std::nullopt, std::nullopt); }

  void fused_step(double rate_factor, const at::Tensor& divisor, const at::Tensor& skip) final {
    // With a divisor, the kernels also write each gradient back.
    const bool is_one = divisor.is_cpu() && *divisor.const_data_ptr<float>() == 1;
    step_groups(rate_factor, is_one ? std::nullopt : MaybeTensor(divisor), skip);
  }

  void save_state(trainer::State& state) const final {
    for (const Group& group : groups_) {
      for (const Slot& slot : group.slots) {
        for (const auto& [kind, tensor] : slot.state) {
          state.set_tensor(slot.name + "." + kind, tensor);
        }
      }
    }
  }

  void load_state(const trainer::State& state) final {
    for (Group& group : groups_) {
      for (Slot& slot : group.slots) {
        for (const std::string& kind : kinds_) {
          if (state.contains(slot.name + "." + kind)) {
            slot.state_of(kind).copy_(state.tensor(slot.name + "." + kind));
          }
        }
      }
    }
  }

 protected:
  static constexpr const char* kStep = "step";
  using MaybeTensor = std::optional<at::Tensor>;

  /// The parameters of one group and type that have gradients, as the lists that fused kernels
  /// take.
  struct Work {
    double lr = 0;
    double weight_decay = 0;
    std::vector<at::Tensor> parameters = {};
    std::vector<at::Tensor> gradients = {};
    std::map<std::string, std::vector<at::Tensor>> state = {};
    MaybeTensor divisor;
    MaybeTensor skip;
  };

  /// `kinds` names the tensors kept for each parameter. They start at zero, and kStep is a scalar.
  GroupedOptimizer(const RateOptions& options, const trainer::Context& context,
                   std::vector<std::string> kinds)
      : rate_(options.lr), kinds_(std::move(kinds)) {
    for (const GroupOptions& group : options.groups) {
      groups_.push_back({.lr = group.lr.value_or(options.lr),
                         .weight_decay = group.weight_decay.value_or(options.weight_decay)});
    }
    groups_.push_back({.lr = options.lr, .weight_decay = options.weight_decay});
    const trainer::NamedTensors parameters = context.parameters();
    for (const auto& entry : parameters) {
      const auto group = std::ranges::find_if(options.groups, [&](const GroupOptions& candidate) {
        return std::ranges::any_of(candidate.match, [&](const std::string& pattern) {
          return ::fnmatch(pattern.c_str(), entry.first.c_str(), 0) == 0;
        });
      });
      groups_.begin()[group - options.groups.begin()].slots.push_back(
          {.name = entry.first, .parameter = entry.second});
    }
    for (std::size_t index = 0; index < options.groups.size(); ++index) {
      TORCH_CHECK(!groups_[index].slots.empty(), "groups[", index, "] gets no parameter with \"",
                  c10::Join("\", \"", options.groups[index].match), "\"; the names are like \"",
                  parameters.front().first, "\", and * stands for any text");
    }
  }

 private:
  virtual void update(Work& work) = 0;

  struct Slot {
    std::string name;
    at::Tensor parameter;
    std::map<std::string, at::Tensor> state = {};

    /// Made when first needed, with the parameter's strides, which the fused kernels assume.
    const at::Tensor& state_of(const std::string& kind) {
      at::Tensor& tensor = state[kind];
      if (!tensor.defined()) {
        tensor = kind == kStep ? at::zeros({}, parameter.options().dtype(at::kFloat))
                               : at::zeros_like(parameter);
      }
      return tensor;
    }
  };

  struct Group {
    double lr = 0;
    double weight_decay = 0;
    std::vector<Slot> slots = {};
  };

  /// As in PyTorch, a complex number is trained as a pair of reals.
  static at::Tensor as_reals(const at::Tensor& tensor) {
    return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
  }

  void step_groups(double rate_factor, const MaybeTensor& divisor, const MaybeTensor& skip) {
    for (Group& group : groups_) {
      // A fused kernel on a GPU takes tensors of one type only.
      std::map<at::ScalarType, Work> by_type;
      for (Slot& slot : group.slots) {
        if (!slot.parameter.grad().defined()) {
          continue;
        }
        // The kernels walk through memory in order, and would write outside such a parameter.
        TORCH_CHECK(slot.parameter.is_non_overlapping_and_dense(), "the parameter ", slot.name,
                    " is a strided view of another tensor; register a clone of it");
        Work& work = by_type[c10::toRealValueType(slot.parameter.scalar_type())];
        work.parameters.push_back(as_reals(slot.parameter));
        work.gradients.push_back(as_reals(slot.parameter.grad()));
        for (const std::string& kind : kinds_) {
          work.state[kind].push_back(as_reals(slot.state_of(kind)));
        }
      }
      for (auto& [type, work] : by_type) {
        work.lr = group.lr * rate_factor;
        work.weight_decay = group.weight_decay;
        work.divisor = divisor;
        work.skip = skip;
        update(work);
      }
    }
  }

  double rate_;
  std::vector<std::string> kinds_;
  std::vector<Group> groups_;
};

}  // namespace standard
