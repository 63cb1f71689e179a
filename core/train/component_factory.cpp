#include "core/train/component_factory.h"

#include "core/base/error_context.h"
#include "core/base/text.h"
#include "core/data/custom_order.h"
#include "core/data/skip_limit.h"
#include "core/dist/ddp.h"
#include "core/dist/sync_batch_norm.h"
#include "core/train/data_facts.h"

namespace trainer::core {
namespace {

class Subscriptions : public detail::EventsHost {
 public:
  Subscriptions(Components& components, const Label& label)
      : components_(&components), label_(&label) {}
  void on(Event event, std::function<void()> handler) override {
    components_->subscribe(event, *label_, std::move(handler));
  }

 private:
  Components* components_;
  const Label* label_;
};

/// The paths among a dataset's arguments, which is where to look when it is empty.
void collect_paths(const Value& value, std::vector<std::string>& paths) {
  if (value.expanded && !value.text.empty()) {
    paths.push_back(value.text);
  }
  for (const Value& item : value.items) {
    collect_paths(item, paths);
  }
}

void check_sizes(const DataSource& source, const Value& args, const Group& group) {
  const std::vector<Json> sizes = group.all_gather(source.dataset_size);
  std::string problem;
  if (std::ranges::count(sizes, sizes.front()) != group.size()) {
    problem = fmt::format("has another size on each rank: {}", dump(sizes));
  } else if (source.dataset_size <= 0) {
    std::vector<std::string> paths;
    collect_paths(args, paths);
    problem = fmt::format("has no samples{}{}", paths.empty() ? "" : "; look at ",
                          fmt::join(paths, ", "));
  }
  if (!problem.empty()) {
    throw SharedError(source.label.text + " " + problem);
  }
}

void check_batches(const DataSource& source, const Group& group) {
  const BatchSampler& sampler = source.sampler;
  std::string problem;
  if (sampler.batches_from(0) == 0) {
    problem = fmt::format(
        "has {}, and with drop_last that is less than one batch of {}\nlower the "
        "batch size, or set drop_last = false",
        counted(sampler.epoch_size, "sample"), sampler.global_batch);
  } else if (source.stream == Stream::kTrainSample && sampler.global_batch < group.size()) {
    problem = fmt::format(
        "has a global_batch_size of {}, which leaves some of {} ranks idle\nraise "
        "it, or lower -W",
        sampler.global_batch, group.size());
  }
  if (!problem.empty()) {
    throw SharedError(source.label.text + " " + problem);
  }
}

void freeze(Models& models, const std::vector<std::string>& patterns) {
  try {
    const host::ForwardMode mode = fine_tuning_plugin().freeze({.weights = models.weights(),
                                                                .parameters = models.parameters(),
                                                                .buffers = models.buffers()},
                                                               patterns);
    for (NamedModel& model : models.all()) {
      model.forward_mode = mode;
    }
  } catch (const Error& error) {
    throw SharedError(error.what());
  }
}

}  // namespace

ComponentFactory::ComponentFactory(ContextServices services)
    : services_(std::move(services)), rank_(&services_.rank) {
  services_.open = std::bind_front(&ComponentFactory::open, this);
}

void ComponentFactory::create_all(Stage stage, const RunFolder& resume_from,
                                  Components& components) {
  all_ = &components;
  const Settings& settings = rank_->settings();
  // A dataset that draws from the global generator while it is made is then the same on all ranks.
  rank_->runtime.seed(rank_->seed());
  if (stage == Stage::kTrain) {
    all_->training = create_source(settings.train_dataset, Stream::kTrainSample, resume_from);
    all_->data_info.class_names = class_names_of(*all_->training);
  } else {
    all_->data_info = saved_data_info(*rank_, resume_from);
  }
  if (settings.validation_dataset && stage != Stage::kPredict) {
    all_->validation = create_source(*settings.validation_dataset, Stream::kValidationSample, {});
    check_validation_classes(*rank_, *all_);
  }
  if (stage == Stage::kTrain) {
    create_sampler();
  }
  create_models();
  if (settings.loss_function) {
    all_->loss = create_as<Loss>(*settings.loss_function->config);
  }
  create_updaters();
  for (const auto& [name, slot] : settings.metrics) {
    all_->metrics.emplace_back(name, create_as<Metric>(*slot.config));
  }
  all_->trainer = create_as<Trainer>(*settings.trainer.config);
  for (const auto& callback : settings.callbacks) {
    create(*callback.second.config);
  }
}

ComponentInstance ComponentFactory::declare(const Value& config) const {
  const Definition& definition = rank_->find_component(config.find("path")->text, std::nullopt);
  ComponentInstance instance{
      .table = config.location,
      .label = rank_->label(fmt::format("[{}] {}", config.location, definition.path)),
      .definition = &definition,
      .args = *config.find("args")};
  if (const Value* weights = config.find("weights")) {
    detail::Codec<std::optional<fs::path>>::read(*weights, instance.weights);
  }
  for (const Field& field : definition.args.children) {
    if (field.section) {
      instance.args.set(field.name, *find_path(*rank_->config.resolved, field.name));
    }
  }
  return instance;
}

const ComponentInstance& ComponentFactory::reader(const Value& config) {
  if (!readers_.contains(config.location)) {
    ComponentInstance& instance = readers_.emplace(config.location, declare(config)).first->second;
    // All files share one of each nested component.
    instance.context = std::make_unique<ComponentContext>(
        services_, *all_, instance, std::nullopt, [this](const Value& nested) -> Component& {
          const auto made =
              std::ranges::find(all_->instances, nested.location, &ComponentInstance::table);
          return made != all_->instances.end() && made->component ? *made->component
                                                                  : *create(nested).component;
        });
  }
  return readers_.at(config.location);
}

std::shared_ptr<Dataset> ComponentFactory::open(const Value& config, const fs::path& file) {
  const ComponentInstance& instance = reader(config);
  const Context& context = dynamic_cast<const ComponentContext&>(*instance.context).handle();
  return instance.definition->open
             ? guarded(instance.label,
                       [&] { return instance.definition->open(instance.args, file, context); })
             : nullptr;
}

ComponentInstance& ComponentFactory::create(const Value& config,
                                            const std::optional<NamedTensors>& parameters) {
  const auto place = all_->instances.insert(all_->instances.end(), declare(config));
  ComponentInstance& instance = *place;
  auto host =
      std::make_unique<ComponentContext>(services_, *all_, instance, parameters,
                                         [this, parameters](const Value& nested) -> Component& {
                                           return *create(nested, parameters).component;
                                         });
  const Context& context = host->handle();
  instance.context = std::move(host);
  if (instance.definition->prepare != nullptr) {
    rank_->monitor.set_phase(RankMonitor::Phase::kPreparingData, true);
    if (rank_->group.is_main()) {
      guarded(instance.label, [&] { instance.definition->prepare(instance.args, context); });
    }
    rank_->group.barrier();
    rank_->monitor.set_phase(RankMonitor::Phase::kPreparingData, false);
    rank_->runtime.seed(rank_->seed());
  }
  guarded(instance.label, [&] {
    instance.component = instance.definition->create(instance.args, context);
    if (auto* subscriber = dynamic_cast<Subscribes*>(instance.component.get())) {
      Subscriptions subscriptions(*all_, instance.label);
      Events events(subscriptions);
      subscriber->subscribe(events);
    }
  });
  // It moves behind its nested components, so that it is destroyed before them.
  all_->instances.splice(all_->instances.end(), all_->instances, place);
  rank_->monitor.report_progress();
  return instance;
}

template <class T>
Labelled<T> ComponentFactory::create_as(const Value& config,
                                        const std::optional<NamedTensors>& parameters) {
  const ComponentInstance& instance = create(config, parameters);
  return {.component = &dynamic_cast<T&>(*instance.component), .label = instance.label};
}

DataSource ComponentFactory::create_source(const DatasetSlot& slot, Stream stream,
                                           const RunFolder& resume_from) {
  const ComponentInstance& instance = create(*slot.config);
  auto& dataset = dynamic_cast<Dataset&>(*instance.component);
  const std::int64_t size = guarded(instance.label, [&] { return dataset.size(); });
  const LoaderSettings& loader = slot.dataloader;
  const Group& group = rank_->group;
  DataSource source{.dataset = &dataset,
                    .dataset_size = size,
                    .label = instance.label,
                    .sampler = {.epoch_size = size,
                                .global_batch = loader.global_batch(group.size()),
                                .shuffle = loader.shuffle,
                                .drop_last = loader.drop_last,
                                .seed = rank_->seed()},
                    .stream = stream,
                    .rank = group.rank(),
                    .world_size = group.size(),
                    .workers = loader.num_workers,
                    .pin_memory = loader.pin_memory,
                    .device = rank_->runtime.device,
                    .pad_to_two_rows = stream == Stream::kTrainSample && syncs_batch_norm(),
                    .max_skipped_share = loader.max_skipped_share};
  check_sizes(source, instance.args, group);
  check_skipped_files(source);
  if (stream == Stream::kTrainSample) {
    all_->data_info.preprocessing = fit_preprocessing(*rank_, source, resume_from);
  }
  set_preprocessing(*rank_, dataset, instance.label, all_->data_info.preprocessing);
  use_own_shuffle(source);
  return source;
}

void ComponentFactory::create_sampler() {
  DataSource& source = all_->training.value();
  if (const auto& slot = rank_->settings().train_dataset.sampler) {
    const auto sampler = create_as<Sampler>(*slot->config);
    use_sampler(source, *sampler.component, sampler.label);
  }
  check_batches(source, rank_->group);
}

void ComponentFactory::create_models() {
  rank_->runtime.seed(rank_->seed());
  for (const auto& [name, slot] : rank_->settings().models) {
    const auto model = create_as<Model>(*slot.config);
    guarded(model.label, [&] {
      model.component->to(rank_->runtime.device);
      if (rank_->settings().meta.channels_last) {
        all_->channels_last.convert(*model.component);
      }
    });
    all_->models.all().emplace_back(name, model.label, *model.component);
  }
  if (const auto& patterns = rank_->settings().trainer.train.freeze; !patterns.empty()) {
    freeze(all_->models, patterns);
  }
  std::string shapes;
  for (const auto& [name, tensor] : all_->models.weights()) {
    shapes += c10::str(name, tensor.sizes(), tensor.scalar_type(), tensor.requires_grad());
  }
  if (std::ranges::count(rank_->group.all_gather_bytes(shapes), shapes) != rank_->group.size()) {
    throw SharedError(
        "the ranks made models with different parameters; a model's shape must not "
        "depend on its rank");
  }
  rank_->group.broadcast(values_of(all_->models.weights()));
}

bool ComponentFactory::syncs_batch_norm() const {
  return rank_->settings().trainer.train.sync_batch_norm && rank_->group.size() > 1;
}

std::unique_ptr<GradientSync> ComponentFactory::create_gradient_sync(
    const NamedTensors& parameters) const {
  if (!rank_->group.process_group()) {
    return std::make_unique<GradientSync>(values_of(parameters));
  }
  auto ddp = std::make_unique<DdpSync>(values_of(parameters), rank_->group, Updater::kSummedTotals,
                                       rank_->settings().trainer.train.bucket_cap_mb);
  if (syncs_batch_norm()) {
    return std::make_unique<SyncBatchNorm>(
        std::move(ddp),
        fine_tuning_plugin().sync_batch_norm(std::bind_front(&Group::all_reduce, &rank_->group)));
  }
  return ddp;
}

std::pair<Labelled<Optimizer>, host::OptimizerShard*> ComponentFactory::create_optimizer(
    const Value& config, const NamedTensors& parameters) {
  const Group& group = rank_->group;
  if (!rank_->settings().trainer.train.shard_optimizer || group.size() == 1) {
    return {create_as<Optimizer>(config, parameters), nullptr};
  }
  auto shard = fine_tuning_plugin().shard(
      parameters, {.group = group.process_group(),
                   .all_gather = std::bind_front(&Group::all_gather_bytes, &group)});
  ComponentInstance& instance = create(config, shard->stand_ins());
  const auto* shardable = dynamic_cast<const Shardable*>(instance.component.get());
  if (shardable == nullptr) {
    throw SharedError(instance.label.text +
                      " does not derive from trainer::Shardable, so its state cannot be split\n"
                      "turn trainer.train.shard_optimizer off, or take another optimizer");
  }
  rank_->log.info(fmt::format("{}: each rank keeps the state of at most {:.1f}% of the weights",
                              instance.label.text,
                              100 * shard->partition(shardable->is_elementwise())));
  instance.shard = std::move(shard);
  return {{.component = &dynamic_cast<Optimizer&>(*instance.component), .label = instance.label},
          instance.shard.get()};
}

void ComponentFactory::create_updaters() {
  const Settings& settings = rank_->settings();
  all_->models.remember_weights();
  Labelled<Scheduler> common;
  if (settings.scheduler) {
    common = create_as<Scheduler>(*settings.scheduler->config);
  }
  for (const auto& [name, slot] : settings.optimizers) {
    const NamedTensors parameters = all_->models.trainable(models_of(settings, name));
    if (parameters.empty()) {
      throw SharedError(fmt::format(
          "[{}] has no parameters to train\n{}", slot.config->location,
          settings.trainer.train.freeze.empty()
              ? "a model must register its layers, with register_module or register_parameter"
              : "trainer.train.freeze leaves it none; a frozen model needs no optimizer"));
    }
    const auto [optimizer, shard] = create_optimizer(*slot.config, parameters);
    const auto own =
        std::ranges::find(settings.schedulers, name, [](const auto& entry) { return entry.first; });
    const std::optional<double> clip = slot.clip_grad_norm_value;
    all_->updaters.emplace_back(
        *rank_,
        Updater::Parts{.name = name,
                       .parameters = parameters,
                       .optimizer = optimizer,
                       .shard = shard,
                       .scheduler = own == settings.schedulers.end()
                                        ? common
                                        : create_as<Scheduler>(*own->second.config),
                       .gradient_sync = create_gradient_sync(parameters),
                       .max_grad_norm = clip ? clip : settings.trainer.train.clip_grad_norm_value});
  }
}

}  // namespace trainer::core
