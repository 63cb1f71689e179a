#include "tools/common/weights/preload.h"

#include <fnmatch.h>

#include <ranges>

#include "core/base/error.h"
#include "core/base/error_context.h"
#include "core/base/text.h"
#include "core/checkpoint/safetensors.h"
#include "tools/common/weights/weight_matching.h"
#include "tools/common/weights/weights.h"

namespace trainer::cli {
namespace {

using TensorSet = std::set<const void*>;

NamedTensors weights_of(const ComponentInstance& instance) {
  Models alone;
  alone.all().emplace_back("", instance.label, dynamic_cast<Model&>(*instance.component));
  return alone.weights();
}

void insert_all(TensorSet& set, const NamedTensors& tensors) {
  for (const auto& entry : tensors) {
    set.insert(entry.second.unsafeGetTensorImpl());
  }
}

/// The tensors that a file need not have. Adapters start without any effect, and `with_own` adds
/// those of the models that name their own weights.
TensorSet optional_tensors(const Components& components, bool with_own) {
  TensorSet optional;
  for (const ComponentInstance& instance : components.instances) {
    const Component* component = instance.component.get();
    if (const auto* adapted = dynamic_cast<const AdaptsModel*>(component)) {
      insert_all(optional, adapted->adapters());
    }
    if (with_own && (instance.weights || dynamic_cast<const Pretrained*>(component) != nullptr)) {
      insert_all(optional, weights_of(instance));
    }
  }
  return optional;
}

/// `meta.preload_except` spares the model's own tensors only for training, since an untrained part
/// would make scores and predictions wrong.
WeightMatch match_preloaded(const MetaSettings& meta, bool trains, const NamedTensors& model,
                            const TensorSet& optional, const fs::path& path) {
  const TensorMap by_name(model.begin(), model.end());
  const auto is_excepted = [&](const std::string& name) {
    return (trains || !by_name.contains(name)) &&
           std::ranges::any_of(meta.preload_except, [&](const std::string& pattern) {
             return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
           });
  };
  WeightMatch match = match_weights(model, read_weights(path),
                                    {.prefix = meta.preload_prefix, .leaves_out = is_excepted});
  std::erase_if(match.missing, [&](const std::string& name) {
    return optional.contains(by_name.at(name).unsafeGetTensorImpl());
  });
  return match;
}

/// A line about the likely cause of a mismatch that --no-strict would only hide, or nothing.
std::string likely_cause(const WeightMatch& match, const fs::path& file) {
  if (std::ranges::any_of(match.extra,
                          [](auto& name) { return name.ends_with("lora_A.weight"); })) {
    return "\nthe file has LoRA adapters that the model lacks, and all that they have learnt would "
           "be lost; merge them first, with trainer --export RUN -o merged.safetensors";
  }
  // One matrix can have the other shape by chance, as a head for other classes can.
  if (!match.transposed.empty() && 2 * match.transposed.size() >= match.misfits.size()) {
    std::vector<std::string> square;
    for (const auto& [name, target, value] : match.pairs) {
      if (value.dim() == 2 && value.size(0) == value.size(1)) {
        square.push_back(name);
      }
    }
    return fmt::format(
        "\nthe file's matrices seem to be transposed: {}{}\ntranspose them in the file",
        some_of(match.transposed),
        square.empty() ? ""
                       : "\nthe square ones would fit either way, so with --no-strict "
                         "(meta.strict_preload = false) they are loaded as they are, and are "
                         "probably wrong: " +
                             some_of(square));
  }
  if (match.missing.empty()) {
    return "";
  }
  if (file.filename().string().find("-of-") != std::string::npos) {
    return "\nthe file seems to be one of several shards; name their folder, or their index";
  }
  for (const std::string& name : match.extra) {
    if (const std::string& wanted = match.missing.front(); name.ends_with("." + wanted)) {
      return fmt::format(
          "\nthe file's names seem to have a prefix; set meta.preload_prefix = \"{}\"",
          name.substr(0, name.size() - wanted.size()));
    }
  }
  if (match.missing.size() == 1 && match.extra.size() == 1) {
    return fmt::format(
        "\nif {0} is {1} under another name, as a tied weight can be, rename it in the file; "
        "--no-strict leaves {1} untrained",
        match.extra.front(), match.missing.front());
  }
  return "";
}

void require_fit(const RankContext& rank, const WeightMatch& match, const std::string& source,
                 const fs::path& file) {
  if (match.exact() && !match.pairs.empty()) {
    return;
  }
  const std::string cause = likely_cause(match, file);
  if (match.pairs.empty()) {
    throw SharedError(
        fmt::format("no tensor of {} fits the model{}{}", source, match.problems(), cause));
  }
  if (rank.settings().meta.strict_preload) {
    throw SharedError(fmt::format("{} does not fit the model{}{}", source, match.problems(),
                                  cause.empty()
                                      ? fmt::format("\nto load the {} that do fit, add --no-strict",
                                                    counted(std::ssize(match.pairs), "tensor"))
                                      : cause));
  }
  rank.log.warn_once(
      fmt::format("{} fits the model only in part{}{}", source, match.problems(), cause));
}

void warn_of_other_data(const RankContext& rank, const Components& components,
                        const WeightMatch& match, const fs::path& path) {
  const DataInfo trained = read_data_info(path);
  if (!trained.preprocessing.empty() &&
      trained.preprocessing != components.data_info.preprocessing) {
    rank.log.warn_once(
        "the preloaded weights were trained with other scaling or categories than this training "
        "set has, so at first they may fit it poorly");
  }
  const ClassChanges changes(trained.class_names, components.data_info.class_names);
  const NamedTensors parameters = components.models.trainable();
  // A head that is left out learns the new classes from scratch.
  const bool keeps_head = std::ranges::any_of(match.pairs, [&](const WeightMatch::Pair& pair) {
    return !parameters.empty() && pair.name == parameters.back().first;
  });
  if (!changes.text.empty() && keeps_head) {
    rank.log.warn_once(fmt::format(
        "the preloaded weights were trained for other classes: {}\nto start with a new output "
        "layer, name it in meta.preload_except; the model's last parameter is {}",
        changes.text, parameters.back().first));
  }
}

/// Frozen weights may be kept in 16 bits.
void warn_of_rounding(const RankContext& rank, const WeightMatch& match,
                      const std::string& source) {
  for (const auto& [name, target, value] : match.pairs) {
    if (target.is_floating_point() && target.element_size() == 2 &&
        !value.to(target.dtype()).to(value.dtype()).equal(value)) {
      rank.log.warn_once(c10::str(name, " of ", source, " is rounded to ", target.scalar_type(),
                                  ", the type that the model keeps it in, as others may be"));
      return;
    }
  }
}

/// Loads all that fits, but for the tensors in `loaded`, which it then adds to.
void load_matching(const RankContext& rank, WeightMatch& match, const fs::path& path,
                   TensorSet& loaded) {
  const fs::path file = weights_file(path);
  const std::string source =
      file.string() + (match.path.empty() ? "" : fmt::format(" (under \"{}\")", match.path));
  require_fit(rank, match, source, file);
  if (!match.left_out.empty()) {
    rank.log.warn_once(fmt::format(
        "meta.preload_except leaves out tensors of {} that fit the model, so they start untrained: "
        "{}\nto keep them, set meta.preload_except = []",
        source, some_of(match.left_out)));
  }
  if (!match.rivals.empty()) {
    rank.log.warn_once(
        fmt::format("{} also has weights under {}, which are not used\nto load those instead, set "
                    "meta.preload_prefix = \"{}.\"",
                    file.string(), some_of(match.rivals), match.rivals.front()));
  }
  if (const auto warning = warn_of_unscored_weights(path)) {
    rank.log.warn_once(*warning);
  }
  std::erase_if(match.pairs, [&](const WeightMatch::Pair& pair) {
    return loaded.contains(pair.target.unsafeGetTensorImpl());
  });
  warn_of_rounding(rank, match, source);
  match.apply();
  for (const WeightMatch::Pair& pair : match.pairs) {
    loaded.insert(pair.target.unsafeGetTensorImpl());
  }
  rank.log.info(
      fmt::format("loaded {} from {}", counted(std::ssize(match.pairs), "tensor"), source));
}

/// Loads -P, and then each model's own `weights` into what is left.
void load_files(const RankContext& rank, const Components& components, bool trains) {
  const MetaSettings& meta = rank.settings().meta;
  const bool has_several = components.models.all().size() > 1;
  TensorSet loaded;
  if (const auto& path = meta.preloaded_model_path) {
    WeightMatch match = match_preloaded(meta, trains, components.models.weights(),
                                        optional_tensors(components, has_several), *path);
    load_matching(rank, match, *path, loaded);
    if (trains) {
      warn_of_other_data(rank, components, match, *path);
    }
  }
  for (const ComponentInstance& instance : components.instances | std::views::reverse) {
    const NamedTensors own = instance.weights ? weights_of(instance) : NamedTensors{};
    if (instance.weights && !std::ranges::all_of(own, [&](const auto& entry) {
          return loaded.contains(entry.second.unsafeGetTensorImpl());
        })) {
      // A pattern that is meant for one model must not leave a part of another untrained.
      WeightMatch match = match_preloaded(has_several ? MetaSettings{} : meta, trains, own,
                                          optional_tensors(components, false), *instance.weights);
      load_matching(rank, match, *instance.weights, loaded);
    }
  }
}

/// Without -P, a frozen backbone or a teacher may have got no weights at all.
void warn_of_frozen_untrained(const RankContext& rank, const Components& components) {
  const Models& models = components.models;
  TensorSet trained = optional_tensors(components, /*with_own=*/true);
  for (const ComponentInstance& instance : components.instances) {
    if (dynamic_cast<const MayBeTrained*>(instance.component.get()) != nullptr) {
      insert_all(trained, weights_of(instance));
    }
  }
  // A single model may well have a constant parameter of its own.
  const bool is_fine_tuning =
      !rank.settings().trainer.train.freeze.empty() || models.all().size() > 1;
  std::vector<std::string> names;
  for (const auto& [name, tensor] :
       is_fine_tuning ? models.parameters() : models.adapted_weights()) {
    if (!tensor.requires_grad() && !trained.contains(tensor.unsafeGetTensorImpl())) {
      names.push_back(name);
    }
  }
  if (!names.empty()) {
    rank.log.warn_once(
        fmt::format("these are frozen, and no weights were loaded for them: {}\nname trained ones "
                    "with -P, or with the model's key weights",
                    some_of(names)));
  }
}

void load_state_of_models(const RankContext& rank, const Components& components,
                          const fs::path& path) {
  for (const ComponentInstance& instance : components.instances) {
    auto* stateful = dynamic_cast<Stateful*>(instance.component.get());
    if (instance.definition->kind != Kind::kModel ||
        dynamic_cast<PredictsWithState*>(stateful) == nullptr) {
      continue;
    }
    const std::string file = state_file(instance.table, 0);
    const auto checkpoint =
        rank.group.is_main() ? checkpoint_around(weights_file(path)) : std::nullopt;
    const std::string bytes =
        rank.group
            .all_gather_bytes(checkpoint && checkpoint->has(file) ? checkpoint->text(file) : "")
            .front();
    if (!bytes.empty()) {
      detail::StateData data{parse_safetensors(bytes)};
      guarded(instance.label, [&] { stateful->load_state(State(data)); });
    }
  }
}

}  // namespace

WeightFiles weight_files() {
  const auto tensors = [](const fs::path& source) {
    const std::vector<StateDict> dicts = read_weights(source);
    const TensorMap& found = likeliest_weights(dicts).tensors;
    return NamedTensors(found.begin(), found.end());
  };
  return {.tensors = tensors, .data_info = read_data_info};
}

bool names_own_weights(const Components& components) {
  const TensorSet own = optional_tensors(components, /*with_own=*/true);
  return !own.empty() && std::ranges::all_of(components.models.parameters(), [&](auto& entry) {
    return own.contains(entry.second.unsafeGetTensorImpl());
  });
}

void load_or_preload(core::Session& session) {
  if (session.resume()) {
    return;
  }
  const RankContext& rank = session.rank();
  const Components& components = session.components();
  const bool trains = components.training.has_value();
  const MetaSettings& meta = rank.settings().meta;
  const NamedTensors weights = components.models.weights();
  if (meta.preloaded_model_path || std::ranges::any_of(components.instances, [](auto& instance) {
        return instance.weights.has_value();
      })) {
    // Only rank 0 reads, which spares a large file's memory on all the others.
    if (rank.group.is_main()) {
      load_files(rank, components, trains);
    }
    rank.group.broadcast(values_of(weights));
  }
  if (meta.preloaded_model_path) {
    if (!trains) {
      load_state_of_models(rank, components, *meta.preloaded_model_path);
    }
  } else if (names_own_weights(components)) {
    return;
  } else if (!trains) {
    rank.log.warn_once("without -P or -R, the model is untrained");
  } else if (!meta.preload_except.empty() || !meta.preload_prefix.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(weights, std::back_inserter(names), &NamedTensors::value_type::first);
    rank.log.warn_once(fmt::format(
        "the config sets meta.{}, as for fine-tuning, and no weights are preloaded, so these start "
        "untrained: {}\nname the pretrained weights with -P",
        meta.preload_except.empty() ? "preload_prefix" : "preload_except", some_of(names)));
  } else {
    warn_of_frozen_untrained(rank, components);
  }
}

}  // namespace trainer::cli
