#include "tools/common/weights/weight_matching.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <set>

#include "core/checkpoint/weight_fit.h"

namespace trainer::cli {
namespace {

constexpr std::size_t kMaxListed = 40;

bool has_usual_name(const StateDict& dict) {
  constexpr std::array kNames = {"model", "state_dict", "model_state_dict", "model_state", "net"};
  return std::ranges::count(kNames, dict.path) > 0;
}

/// `name`, and then what is left of it as the wrappers come off. They do so one at a time, since
/// the model's own parts may be called "module" too.
std::vector<std::string> unwrapped_names(std::string name, const std::string& prefix) {
  // torch.compile can wrap any submodule. DDP wraps the whole, and Lightning holds it as "model".
  constexpr std::string_view kCompiled = "_orig_mod.";
  constexpr std::size_t kMaxWrappers = 8;
  std::vector<std::string> names;
  for (bool has_prefix = !prefix.empty(); names.size() <= kMaxWrappers;) {
    if (has_prefix && name.starts_with(prefix)) {
      name.erase(0, prefix.size());
      has_prefix = false;
    }
    names.push_back(name);
    if (const std::size_t at = name.find(kCompiled); at != std::string::npos) {
      name.erase(at, kCompiled.size());
    } else if (name.starts_with("module.") || name.starts_with("model.")) {
      name.erase(0, name.find('.') + 1);
    } else if (const std::size_t inner = name.find(".module."); inner != std::string::npos) {
      name.erase(inner, std::string_view(".module").size());
    } else {
      break;
    }
  }
  return names;
}

/// Whether `value` is a matrix that is loaded already, as a tied output layer is.
bool repeats_a_pair(const at::Tensor& value, const WeightMatch& match) {
  return value.dim() >= 2 && std::ranges::any_of(match.pairs, [&](const WeightMatch::Pair& pair) {
           return have_same_values(pair.value, value) && value.to(at::kBool).any().item<bool>();
         });
}

void add_pair(WeightMatch::Pair pair, WeightMatch& match, WeightFit& fit) {
  const auto& [name, target, value] = pair;
  if (const auto misfit = fit.misfit(name, target, value)) {
    match.misfits.push_back(*misfit);
    if (value.dim() == 2 && value.sizes() != target.sizes() &&
        value.t().sizes() == target.sizes()) {
      match.transposed.push_back(name);
    }
  } else {
    match.pairs.push_back(std::move(pair));
  }
}

void add_extras(const std::vector<const TensorMap::value_type*>& unused, WeightMatch& match) {
  for (const auto* entry : unused) {
    // Many such names are a second model, and no tie.
    if (unused.size() > kMaxListed || !repeats_a_pair(entry->second, match)) {
      match.extra.push_back(entry->first);
    }
  }
}

/// `covered` gets the model's tensors that the dict has a name for.
WeightMatch match_dict(const TensorMap& model, const StateDict& dict, const MatchOptions& options,
                       std::set<const void*>& covered) {
  // Of several names for one tensor, the one with the prefix wins, and then the least wrapped.
  struct Candidate {
    std::pair<bool, std::ptrdiff_t> distance;
    const TensorMap::value_type* entry;
  };
  std::map<std::string, Candidate> chosen;
  std::vector<const TensorMap::value_type*> unused;
  WeightMatch match;
  match.path = dict.path;
  for (const auto& entry : dict.tensors) {
    const auto names = unwrapped_names(entry.first, options.prefix);
    const auto own = std::ranges::find_if(names, [&](auto& name) { return model.contains(name); });
    if (own == names.end()) {
      // AveragedModel counts its updates in n_averaged.
      if (std::ranges::none_of(names, options.leaves_out) && names.back() != "n_averaged") {
        unused.push_back(&entry);
      }
    } else if (options.leaves_out(*own) ||
               (*own != names.front() && options.leaves_out(names.front()))) {
      if (model.at(*own).sizes() == entry.second.sizes()) {
        match.left_out.push_back(*own);
      }
    } else {
      Candidate candidate{
          .distance = {!entry.first.starts_with(options.prefix), own - names.begin()},
          .entry = &entry};
      if (const auto [place, is_new] = chosen.emplace(*own, candidate); !is_new) {
        if (candidate.distance < place->second.distance) {
          std::swap(candidate, place->second);
        }
        unused.push_back(candidate.entry);
      }
    }
  }
  std::erase_if(match.left_out, [&](const std::string& name) { return chosen.contains(name); });
  WeightFit fit;
  for (const auto& [name, candidate] : chosen) {
    covered.insert(model.at(name).unsafeGetTensorImpl());
    add_pair({.name = name, .target = model.at(name), .value = candidate.entry->second}, match,
             fit);
  }
  add_extras(unused, match);
  return match;
}

bool lies_inside(const std::string& inner, const std::string& outer) {
  return outer.empty() || (inner + ".").starts_with(outer + ".");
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
         listed("of another shape or kind", misfits, "; ");
}

void WeightMatch::apply() const {
  const at::NoGradGuard no_grad;
  for (const Pair& pair : pairs) {
    pair.target.copy_(pair.value);
  }
}

WeightMatch match_weights(const NamedTensors& model, const std::vector<StateDict>& dicts,
                          const MatchOptions& options) {
  const TensorMap by_name(model.begin(), model.end());
  WeightMatch best;
  std::set<const void*> best_covered;
  std::optional<std::tuple<bool, std::size_t, bool, std::ptrdiff_t>> best_fit;
  std::vector<std::pair<std::string, std::size_t>> sizes;
  for (const StateDict& dict : dicts) {
    std::set<const void*> covered;
    WeightMatch match = match_dict(by_name, dict, options, covered);
    sizes.emplace_back(dict.path, match.pairs.size());
    const bool is_named = dict.path + "." == options.prefix && !covered.empty();
    const std::tuple fit(is_named, covered.size(), has_usual_name(dict), -std::ssize(match.extra));
    if (!best_fit || fit > *best_fit) {
      best = std::move(match);
      best_covered = std::move(covered);
      best_fit = fit;
    }
  }
  for (const auto& [path, size] : sizes) {
    // An average may lack the buffers, which can be more than half of the tensors.
    if (3 * size >= best.pairs.size() && size > 0 && !lies_inside(path, best.path) &&
        !lies_inside(best.path, path) && best.path + "." != options.prefix) {
      best.rivals.push_back(path);
    }
  }
  // One name of a tied weight is enough. PyTorch also loads files from before BatchNorm's counter.
  for (const auto& [name, tensor] : model) {
    if (!best_covered.contains(tensor.unsafeGetTensorImpl()) && !options.leaves_out(name) &&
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

}  // namespace trainer::cli
