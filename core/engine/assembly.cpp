#include "core/engine/assembly.h"

#include <fmt/ranges.h>

#include <ranges>

#include "core/base/guard.h"
#include "core/base/text.h"
#include "core/engine/context.h"

namespace trainer::core {
namespace {

/// The entry called `name`, or for an empty name the only one.
template <class List>
auto& named(List& list, std::string_view name, const char* kind) {
  std::vector<std::string> names;
  for (auto& entry : list) {
    if (entry.name() == name || (name.empty() && list.size() == 1)) {
      return entry;
    }
    names.push_back(entry.name());
  }
  throw std::out_of_range(
      name.empty() ? fmt::format("it needs one {0}, and the config has several: {1}", kind,
                                 fmt::join(names, ", "))
                   : fmt::format("it needs [{}s.{}], which the config does not have", kind, name));
}

/// The paths among a dataset's arguments, which is where to look when it is empty.
void collect_paths(const Value& value, std::vector<std::string>& paths) {
  if (value.expanded && !value.text.empty()) {
    paths.push_back(value.text);
  }
  for (const Value& item : value.items) {
    collect_paths(item, paths);
  }
}

void check_sizes(const Source& source, const Part& part, const Group& group) {
  const Sampler& sampler = source.sampler;
  const std::vector<Json> sizes = group.exchange(sampler.dataset_size);
  std::string problem;
  if (std::ranges::count(sizes, sizes.front()) != group.size()) {
    problem = fmt::format("has another size on each rank: {}", dump(sizes));
  } else if (sampler.dataset_size <= 0) {
    std::vector<std::string> paths;
    collect_paths(part.args, paths);
    problem = fmt::format("has no samples{}{}", paths.empty() ? "" : "; look at ",
                          fmt::join(paths, ", "));
  } else if (sampler.batches_from(0) == 0) {
    problem = fmt::format(
        "has {}, and with drop_last that is less than one batch of {}\nlower the "
        "batch size, or set drop_last = false",
        counted(sampler.dataset_size, "sample"), sampler.global_batch);
  } else if (source.stream == Stream::kTrainSample && sampler.global_batch < group.size()) {
    problem = fmt::format(
        "has a global_batch_size of {}, which leaves some of {} ranks idle\nraise "
        "it, or lower -W",
        sampler.global_batch, group.size());
  }
  if (!problem.empty()) {
    throw SharedError(source.label + " " + problem);
  }
}

}  // namespace

class Assembly::Subscriptions : public detail::EventsHost {
 public:
  Subscriptions(Assembly& assembly, const Part& part) : assembly_(&assembly), part_(&part) {}
  void on(Event event, std::function<void()> handler) override {
    assembly_->handlers_[event].emplace_back(part_, std::move(handler));
  }

 private:
  Assembly* assembly_;
  const Part* part_;
};

Assembly::Assembly(Run& run) : run_(&run) {
  try {
    assemble();
  } catch (...) {
    release();
    throw;
  }
}

Assembly::~Assembly() { release(); }

/// Later components may use earlier ones, and their own contexts, while they are destroyed.
void Assembly::release() {
  handlers_.clear();
  for (Part& part : parts_ | std::views::reverse) {
    const Activity activity(part.label);
    part.component.reset();
  }
}

void Assembly::assemble() {
  const Settings& settings = run_->settings();
  // A dataset that draws from the global generator while it is made is then the same on all ranks.
  run_->runtime.seed(run_->seed());
  if (run_->task.trains()) {
    training = make_source(settings.train_dataset, Stream::kTrainSample);
  }
  if (settings.validation_dataset && run_->task.mode != Mode::kPredict) {
    validation = make_source(*settings.validation_dataset, Stream::kValidationSample);
  }
  make_models();
  if (settings.loss_function) {
    loss_ = make<Loss>(*settings.loss_function->config);
  }
  make_updaters();
  for (const auto& [name, slot] : settings.metrics) {
    metrics.emplace_back(name, make<Metric>(*slot.config));
  }
  trainer = make<Trainer>(*settings.trainer.config);
  for (const auto& callback : settings.callbacks) {
    create(*callback.second.config);
  }
}

Part& Assembly::declare(const Value& config) {
  Part& part = parts_.emplace_back();
  part.location = config.location;
  part.definition = run_->catalog.find(config.find("path")->text).definition;
  part.label = fmt::format("[{}] {}", part.location, part.definition->path);
  part.args = *config.find("args");
  for (const Field& field : part.definition->args.children) {
    if (field.section) {
      part.args.set(field.name, *find_path(*run_->config.resolved, field.name));
    }
  }
  return part;
}

Part& Assembly::create(const Value& config, std::optional<NamedTensors> own_parameters) {
  Part& part = declare(config);
  const auto place = std::prev(parts_.end());
  part.context = std::make_unique<ComponentContext>(*run_, *this, part, std::move(own_parameters));
  const Context& context = part.context->handle();
  if (part.definition->prepare != nullptr) {
    own_status().preparing = true;
    if (run_->group.is_main()) {
      guarded(part.label, [&] { part.definition->prepare(part.args, context); });
    }
    run_->group.barrier();
    own_status().preparing = false;
    run_->runtime.seed(run_->seed());
  }
  guarded(part.label, [&] {
    part.component = part.definition->create(part.args, context);
    if (auto* subscriber = dynamic_cast<Subscribes*>(part.component.get())) {
      Subscriptions subscriptions(*this, part);
      Events events(subscriptions);
      subscriber->subscribe(events);
    }
  });
  // After its nested components, so that it is destroyed before them.
  parts_.splice(parts_.end(), parts_, place);
  ++own_status().ticks;
  return part;
}

template <class T>
Labelled<T> Assembly::make(const Value& config, std::optional<NamedTensors> own_parameters) {
  const Part& part = create(config, std::move(own_parameters));
  return {.component = &dynamic_cast<T&>(*part.component), .label = part.label};
}

Source Assembly::make_source(const DatasetSlot& slot, Stream stream) {
  const Part& part = create(*slot.config);
  const auto& dataset = dynamic_cast<const Dataset&>(*part.component);
  const LoaderSettings& loader = slot.dataloader;
  const Group& group = run_->group;
  Source source{.dataset = &dataset,
                .label = part.label,
                .sampler = {.dataset_size = guarded(part.label, [&] { return dataset.size(); }),
                            .global_batch = loader.global_batch(group.size()),
                            .shuffle = loader.shuffle,
                            .drop_last = loader.drop_last,
                            .seed = run_->seed()},
                .stream = stream,
                .rank = group.rank(),
                .world_size = group.size(),
                .workers = loader.num_workers,
                .pin_memory = loader.pin_memory,
                .device = run_->runtime.device,
                .fills_rows = stream == Stream::kTrainSample && run_->syncs_batch_norm()};
  check_sizes(source, part, group);
  return source;
}

void Assembly::make_models() {
  run_->runtime.seed(run_->seed());
  for (const auto& [name, slot] : run_->settings().models) {
    const auto made = make<Model>(*slot.config);
    models.add(name, made.label, *made.component, run_->runtime.device,
               run_->settings().meta.channels_last);
  }
  std::string shapes;
  for (const auto& [name, tensor] : models.weights()) {
    shapes += c10::str(name, tensor.sizes(), tensor.scalar_type(), tensor.requires_grad());
  }
  if (std::ranges::count(run_->group.exchange_bytes(shapes), shapes) != run_->group.size()) {
    throw SharedError(
        "the ranks made models with different parameters; a model's shape must not "
        "depend on its rank");
  }
  run_->group.broadcast(values_of(models.weights()));
}

void Assembly::make_updaters() {
  const Settings& settings = run_->settings();
  for (const auto& entry : models.trainable()) {
    known_trainable_.insert(entry.first);
  }
  Labelled<Scheduler> common;
  if (settings.scheduler) {
    common = make<Scheduler>(*settings.scheduler->config);
  }
  for (const auto& [name, slot] : settings.optimizers) {
    const NamedTensors parameters = models.trainable(models_of(settings, name));
    if (parameters.empty()) {
      throw SharedError(
          fmt::format("[{}] has no parameters to train\na model must register its layers, "
                      "with register_module or register_parameter",
                      slot.config->location));
    }
    auto optimizer = make<Optimizer>(*slot.config, parameters);
    const auto own =
        std::ranges::find(settings.schedulers, name, [](const auto& entry) { return entry.first; });
    updaters.emplace_back(
        *run_, name, std::move(optimizer),
        own == settings.schedulers.end() ? common : make<Scheduler>(*own->second.config),
        parameters,
        slot.clip_grad_norm_value ? slot.clip_grad_norm_value
                                  : settings.trainer.train.clip_grad_norm_value);
  }
}

void Assembly::warn_of_unfrozen() {
  for (const auto& entry : models.trainable()) {
    if (known_trainable_.insert(entry.first).second) {
      run_->log.warn_once(entry.first +
                          " is not being trained, since it was frozen when its optimizer was made; "
                          "freeze it in the kStart event instead");
    }
  }
}

void Assembly::fire(Event event) {
  has_started_ = true;
  for (const Handler& handler : handlers_[event]) {
    guarded(handler.first->label, handler.second);
  }
}

NamedModel& Assembly::model(std::string_view name) { return named(models.all(), name, "model"); }
Updater& Assembly::updater(std::string_view name) { return named(updaters, name, "optimizer"); }

detail::LossHost& Assembly::loss() {
  if (loss_.component == nullptr) {
    throw std::out_of_range("it needs a [loss_function], and the config has none");
  }
  return *this;
}

LossValue Assembly::compute(const Batch& output, const Batch& batch) {
  return guarded(loss_.label, [&] { return loss_.component->compute(output, batch); });
}

}  // namespace trainer::core
