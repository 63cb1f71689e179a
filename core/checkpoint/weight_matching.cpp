#include "core/checkpoint/weight_matching.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <set>

namespace trainer::core {
namespace {

constexpr std::size_t kMaxListed = 40;

bool has_usual_name(const StateDict& dict) {
  constexpr std::array kNames = {"model", "state_dict", "model_state_dict", "model_state", "net"};
  return std::ranges::count(kNames, dict.path) > 0;
}

/// `name` as the model knows it, or empty. Wrappers come off one at a time, since the model's own
/// parts may be called "module" too.
std::string model_name(std::string name, const TensorMap& model) {
  // torch.compile can wrap any submodule. DDP wraps the whole, and Lightning holds it as "model".
  constexpr std::string_view kCompiled = "_orig_mod.";
  constexpr int kMaxWrappers = 8;
  for (int wrappers = 0; wrappers < kMaxWrappers && !model.contains(name); ++wrappers) {
    if (const std::size_t at = name.find(kCompiled); at != std::string::npos) {
      name.erase(at, kCompiled.size());
    } else if (name.starts_with("module.") || name.starts_with("model.")) {
      name.erase(0, name.find('.') + 1);
    } else if (const std::size_t inner = name.find(".module."); inner != std::string::npos) {
      name.erase(inner, std::string_view(".module").size());
    }
  }
  return model.contains(name) ? name : "";
}

WeightMatch match_dict(const TensorMap& model, const StateDict& dict,
                       std::set<const void*>& covered) {
  WeightMatch match;
  match.path = dict.path;
  std::set<std::string> taken;
  for (const auto& [name, value] : dict.tensors) {
    const std::string own = model_name(name, model);
    if (own.empty() || (own != name && dict.tensors.contains(own)) || !taken.insert(own).second) {
      match.extra.push_back(name);
      continue;
    }
    const at::Tensor& target = model.at(own);
    covered.insert(target.unsafeGetTensorImpl());
    if (target.sizes() == value.sizes()) {
      match.pairs.emplace_back(target, value);
    } else {
      match.misshapen.push_back(c10::str(own, " is ", value.sizes(), " in the file and ",
                                         target.sizes(), " in the model"));
    }
  }
  return match;
}

std::string listed(std::string_view title, const std::vector<std::string>& entries,
                   std::string_view separator) {
  if (entries.empty()) {
    return "";
  }
  return fmt::format("\n{} ({}): {}{}", title, entries.size(),
                     fmt::join(entries | std::views::take(kMaxListed), separator),
                     entries.size() > kMaxListed ? ", ..." : "");
}

}  // namespace

std::string WeightMatch::problems() const {
  return listed("missing from the file", missing, ", ") + listed("extra in the file", extra, ", ") +
         listed("of another shape", misshapen, "; ");
}

void WeightMatch::apply() const {
  const at::NoGradGuard no_grad;
  for (const auto& [target, value] : pairs) {
    target.copy_(value);
  }
}

WeightMatch match_weights(const NamedTensors& model, const std::vector<StateDict>& dicts) {
  const TensorMap by_name(model.begin(), model.end());
  WeightMatch best;
  std::set<const void*> best_covered;
  std::optional<std::tuple<std::size_t, bool, std::ptrdiff_t>> best_fit;
  for (const StateDict& dict : dicts) {
    std::set<const void*> covered;
    WeightMatch match = match_dict(by_name, dict, covered);
    const std::tuple fit(covered.size(), has_usual_name(dict), -std::ssize(match.extra));
    if (!best_fit || fit > *best_fit) {
      best = std::move(match);
      best_covered = std::move(covered);
      best_fit = fit;
    }
  }
  // One name of a tied weight is enough. PyTorch also loads files from before BatchNorm's counter.
  for (const auto& [name, tensor] : model) {
    if (!best_covered.contains(tensor.unsafeGetTensorImpl()) &&
        !name.ends_with("num_batches_tracked")) {
      best.missing.push_back(name);
    }
  }
  return best;
}

const StateDict& likeliest_weights(const std::vector<StateDict>& dicts) {
  const auto usual = std::ranges::find_if(dicts, has_usual_name);
  return usual != dicts.end() ? *usual : dicts.back();
}

}  // namespace trainer::core
