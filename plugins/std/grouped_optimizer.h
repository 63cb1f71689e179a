#pragma once

#include <fnmatch.h>
#include <torch/torch.h>
#include <trainer/plugin.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace standard {

inline bool matches_any(const std::string& name, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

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

/// What the optimizers share: parameter groups, and state that is saved by parameter name.
class GroupedOptimizer : public trainer::Optimizer,
                         public trainer::FusesStep,
                         public trainer::Shardable {
 public:
  bool is_elementwise() const override { return true; }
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
        for (const std::string& kind : slot.kinds) {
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

  /// The names of the tensors kept for a parameter. They start at zero, and kStep is a scalar.
  using Kinds = std::vector<std::string>;
  using KindsOf = std::function<Kinds(const std::string& name, const at::Tensor& parameter)>;

  GroupedOptimizer(const RateOptions& options, const trainer::Context& context, const Kinds& kinds)
      : GroupedOptimizer(options, context, KindsOf([&](const auto&...) { return kinds; })) {}

  GroupedOptimizer(const RateOptions& options, const trainer::Context& context,
                   const KindsOf& kinds_of)
      : rate_(options.lr) {
    for (const GroupOptions& group : options.groups) {
      groups_.push_back({.lr = group.lr.value_or(options.lr),
                         .weight_decay = group.weight_decay.value_or(options.weight_decay)});
    }
    groups_.push_back({.lr = options.lr, .weight_decay = options.weight_decay});
    const trainer::NamedTensors parameters = context.parameters();
    for (const auto& entry : parameters) {
      const auto group = std::ranges::find_if(options.groups, [&](const GroupOptions& candidate) {
        return matches_any(entry.first, candidate.match);
      });
      groups_.begin()[group - options.groups.begin()].slots.push_back(
          {.name = entry.first,
           .parameter = entry.second,
           .kinds = kinds_of(entry.first, entry.second)});
    }
    for (std::size_t index = 0; index < options.groups.size(); ++index) {
      TORCH_CHECK(!groups_[index].slots.empty(), "groups[", index, "] gets no parameter with \"",
                  c10::Join("\", \"", options.groups[index].match), "\"; the names are like \"",
                  parameters.front().first, "\", and * stands for any text");
    }
  }

  /// Runs an update that knows neither `divisor` nor `skip`. Reading `skip` would wait for a GPU,
  /// so there each parameter is updated anyway, and then gets its old values back if it is set.
  static void run_unfused(Work& work, const std::function<void(Work&)>& plain) {
    if (work.divisor) {
      at::_foreach_div_(work.gradients, work.divisor->reshape({}));
    }
    if (!work.skip || work.skip->is_cpu()) {
      if (!work.skip || work.skip->item<float>() == 0) {
        plain(work);
      }
      return;
    }
    const at::Tensor skips = work.skip->reshape({}) != 0;
    for (std::size_t index = 0; index < work.parameters.size(); ++index) {
      Work one{.lr = work.lr,
               .weight_decay = work.weight_decay,
               .parameters = {work.parameters[index]},
               .gradients = {work.gradients[index]},
               .divisor = {},
               .skip = {}};
      std::vector<std::pair<at::Tensor, at::Tensor>> kept = {
          {one.parameters[0], one.parameters[0].clone()}};
      for (const auto& [kind, tensors] : work.state) {
        one.state[kind] = {tensors[index]};
        kept.emplace_back(tensors[index], tensors[index].clone());
      }
      plain(one);
      for (const auto& [tensor, before] : kept) {
        tensor.copy_(at::where(skips, before, tensor));
      }
    }
  }

 private:
  virtual void update(Work& work) = 0;

  struct Slot {
    std::string name;
    at::Tensor parameter;
    Kinds kinds;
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
      std::map<std::tuple<at::ScalarType, const Kinds&>, Work> by_type;
      for (Slot& slot : group.slots) {
        if (!slot.parameter.grad().defined()) {
          continue;
        }
        // The kernels walk through memory in order, and would write outside such a parameter.
        TORCH_CHECK(slot.parameter.is_non_overlapping_and_dense(), "the parameter ", slot.name,
                    " is a strided view of another tensor; register a clone of it");
        Work& work = by_type[{c10::toRealValueType(slot.parameter.scalar_type()), slot.kinds}];
        work.parameters.push_back(as_reals(slot.parameter));
        work.gradients.push_back(as_reals(slot.parameter.grad()));
        for (const std::string& kind : slot.kinds) {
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
  std::vector<Group> groups_;
};

}  // namespace standard
