#include "core/config/resolve.h"

#include "core/base/error.h"
#include "core/base/text.h"

namespace trainer::core {
namespace {

Value& table_in(Value& parent, const char* key) {
  Value* existing = parent.find(key);
  if (existing != nullptr) {
    return *existing;
  }
  Value table;
  table.origin = parent.origin;
  return parent.set(key, table);
}

void default_path(Value& component, const char* path) {
  if (component.is_table() && component.find("path") == nullptr) {
    component.set("path", make_string(path, component.origin));
  }
}

/// Whether `value` was written after `other`, or is the only one of the two.
bool overrides(const Value* value, const Value* other) {
  return value != nullptr && (other == nullptr || value->origin.layer > other->origin.layer);
}

/// Takes `key` out of `table` if it is the short form of `long_form`, and returns it if it wins.
/// With both in one file it stays, and the check refuses it.
std::optional<Value> take_short_form(Value& table, const char* key, const Value* long_form) {
  const Value* short_form = table.find(key);
  std::optional<Value> winner;
  if (overrides(short_form, long_form)) {
    winner = *short_form;
  }
  if (winner || overrides(long_form, short_form)) {
    table.erase(key);
  }
  return winner;
}

/// An optimizer without a path is Adam, and some arguments can stand beside `args`.
void expand_optimizer(Value& optimizer) {
  if (!optimizer.is_table() ||
      (optimizer.dropped_inherited && optimizer.items.empty() && optimizer.key != "optimizer")) {
    return;
  }
  for (const char* key : kOptimizerShortForms) {
    if (const Value& args = table_in(optimizer, "args"); args.is_table()) {
      if (const auto value = take_short_form(optimizer, key, args.find(key))) {
        table_in(optimizer, "args").set(key, *value);
      }
    }
  }
  default_path(optimizer, "std.Adam");
}

/// A loss's short name is one of std's, or else one from the trainer's own module.
std::string loss_path(const std::string& name, const Value* trainer_path,
                      const FindComponent& find_component) {
  const auto exists = [&](const std::string& path) {
    try {
      find_component(path, Kind::kLoss);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  std::string standard = "std." + name;
  if (trainer_path == nullptr || exists(standard)) {
    return standard;
  }
  const std::string own = trainer_path->text.substr(0, trainer_path->text.rfind('.') + 1) + name;
  return exists(own) ? own : standard;
}

/// Rewrites FullSubNet's short forms as `path` and `args`.
void expand_short_forms(Value& config, const FindComponent& find_component) {
  Value* loss = config.find("loss_function");
  if (loss != nullptr && loss->is_table()) {
    if (const auto name = take_short_form(*loss, "name", loss->find("path"))) {
      loss->set("path", make_string(loss_path(name->text, find_path(config, "trainer.path"),
                                              find_component),
                                    name->origin));
    }
  }
  Value* several = config.find("optimizers");
  if (several == nullptr || several->items.empty()) {
    expand_optimizer(table_in(config, "optimizer"));
  } else {
    for (Value& optimizer : several->items) {
      expand_optimizer(optimizer);
    }
  }
  default_path(table_in(config, "trainer"), "std.Supervised");
}

template <class T>
std::vector<std::string> names_of(const Named<T>& named) {
  std::vector<std::string> names;
  for (const auto& entry : named) {
    names.push_back(entry.first);
  }
  return names;
}

/// The rules that span several keys.
class CrossChecker {
 public:
  CrossChecker(const Value& merged, const Settings& settings, std::vector<std::string>& errors)
      : merged_(&merged), settings_(&settings), errors_(&errors) {}

  void check() {
    check_counts();
    check_names();
    check_optimizers();
    check_validation();
    if (settings_->meta.cuda_graphs && settings_->trainer.train.recompute_activations) {
      report("trainer.train.recompute_activations",
             "recompute_activations does not work with meta.cuda_graphs; turn one of them off");
    }
  }

 private:
  void report(std::string_view path, const std::string& problem) {
    const Value* value = find_path(*merged_, path);
    errors_->push_back(
        fmt::format("{}: {}", to_string((value == nullptr ? merged_ : value)->origin), problem));
  }

  void check_counts() {
    if (settings_->models.empty()) {
      report("model", "the config has no model; add [model], with a path and args");
    }
    if (settings_->optimizers.empty()) {
      report("optimizer", "the config has no optimizer; add [optimizer]");
    }
    for (const auto& [one, both] :
         {std::pair{"model", settings_->model && settings_->models.size() > 1},
          std::pair{"optimizer", settings_->optimizer && settings_->optimizers.size() > 1}}) {
      if (both) {
        report(one, fmt::format("use either [{0}] or [{0}s.NAME]; to drop an inherited [{0}], put "
                                "{0} = false at the top of the file",
                                one));
      }
    }
  }

  /// Names end up in file names, in weights' names and as keys of metrics.jsonl.
  void check_names() {
    for (const char* group : {"models", "optimizers", "metrics", "callbacks"}) {
      const Value* table = merged_->find(group);
      for (const Value& item : table == nullptr ? std::vector<Value>{} : table->items) {
        const bool plain = std::ranges::none_of(item.key, [](unsigned char letter) {
          return letter < ' ' || letter == '/' || letter == '.' || letter == '"' || letter == '\\';
        });
        if (item.key.empty() || item.key.size() > 100 || !plain) {
          report(group, fmt::format("[{}] needs a name of 1 to 100 bytes without . / \\ or \"",
                                    join_path(group, item.key)));
        }
      }
    }
    for (const std::string& name : names_of(settings_->metrics)) {
      if (is_host_name(name)) {
        report(
            "metrics." + name,
            fmt::format("metrics.jsonl has its own \"{}\"; give this metric another name", name));
      }
    }
  }

  void check_optimizers() {
    const auto models = names_of(settings_->models);
    const auto optimizers = names_of(settings_->optimizers);
    for (const auto& [name, optimizer] : settings_->optimizers) {
      const std::string& table = optimizer.config->location;
      for (const std::string& model : models_of(*settings_, name)) {
        if (std::ranges::count(models, model) == 0) {
          report(table, fmt::format("[{}] is to update a model \"{}\", which the config does not "
                                    "have{}\nname its models with models = [\"NAME\"]",
                                    table, model, suggest(model, models)));
        }
      }
    }
    for (const std::string& name : names_of(settings_->schedulers)) {
      if (std::ranges::count(optimizers, name) == 0) {
        report("schedulers." + name,
               fmt::format("there is no optimizer \"{}\"{}", name, suggest(name, optimizers)));
      }
    }
  }

  void check_validation() {
    if (settings_->validation_dataset && settings_->validation_dataset->dataloader.drop_last) {
      report("validation_dataset.dataloader.drop_last",
             "validation scores every sample, so it takes no drop_last; remove the line");
    }
    const std::string monitor = settings_->trainer.validation.monitor.value_or("loss");
    const Value* direction = find_path(*merged_, "trainer.validation.save_max_metric_score");
    if (monitor == "loss" || monitor.starts_with("loss/")) {
      if (settings_->trainer.validation.save_max_metric_score &&
          overrides(find_path(*merged_, "trainer.validation.monitor"), direction)) {
        report("trainer.validation.monitor",
               fmt::format("{} says that higher is better, which would keep the worst loss\nset "
                           "trainer.validation.save_max_metric_score to false too",
                           to_string(direction->origin)));
      }
      return;
    }
    // A trainer can have scores of its own, so only a near miss of a metric's name is surely wrong.
    const std::string name = monitor.substr(0, monitor.find('/'));
    std::vector<std::string> known = names_of(settings_->metrics);
    known.emplace_back("loss");
    const auto near = nearest(name, known);
    if (near && name.find(*near) == std::string::npos && near->find(name) == std::string::npos) {
      report("trainer.validation.monitor",
             fmt::format(R"(there is no metric "{}" to monitor; did you mean "{}"?)", name, *near));
    }
    if (direction == nullptr) {
      report("trainer.validation.monitor",
             fmt::format("is a higher \"{}\" better? Say so with save_max_metric_score = true or "
                         "false beside monitor",
                         monitor));
    }
  }

  const Value* merged_;
  const Settings* settings_;
  std::vector<std::string>* errors_;
};

}  // namespace

MetaSettings read_meta(const Value& merged) {
  Field schema;
  detail::Codec<MetaSettings>::declare(schema, {});
  Value usable;
  const Value* meta = merged.find("meta");
  for (const Value& item : meta == nullptr ? std::vector<Value>{} : meta->items) {
    Value alone;
    alone.set(item.key, item);
    if (check_config(alone, schema, {}).errors.empty()) {
      usable.set(item.key, item);
    }
  }
  return detail::read_options<MetaSettings>(check_config(usable, schema, {}).resolved);
}

Config resolve_config(Value merged, const FindComponent& find_component,
                      const std::vector<std::string>& unused) {
  expand_short_forms(merged, find_component);
  Field schema;
  declare_settings(schema);
  Checked checked = check_config(merged, schema, find_component, unused);

  Config config;
  config.resolved = std::make_shared<const Value>(std::move(checked.resolved));
  config.settings = read_settings(*config.resolved);
  CrossChecker(merged, config.settings, checked.errors).check();
  if (!checked.errors.empty()) {
    throw Error(checked.errors);
  }
  for (const std::string table : {"train_dataset.dataloader.", "validation_dataset.dataloader."}) {
    const Value* each = find_path(merged, table + "batch_size");
    const Value* global = find_path(merged, table + "global_batch_size");
    if (global != nullptr && !detail::is_none(*global) && overrides(each, global)) {
      config.warnings.push_back(
          fmt::format("{}: batch_size has no effect, since {} sets global_batch_size; change that "
                      "key, or set it to false",
                      to_string(each->origin), to_string(global->origin)));
    }
  }
  return config;
}

std::vector<std::string> models_of(const Settings& settings, const std::string& optimizer) {
  for (const auto& [name, slot] : settings.optimizers) {
    if (name == optimizer && !slot.models.empty()) {
      return slot.models;
    }
  }
  return settings.optimizers.size() == 1 || settings.models.size() == 1 ? names_of(settings.models)
                                                                        : std::vector{optimizer};
}

}  // namespace trainer::core
