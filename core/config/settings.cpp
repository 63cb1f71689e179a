#include "core/config/settings.h"

#include <array>

#include "sdk/host/definition.h"

namespace trainer {

template <class T>
struct detail::Codec<core::AsComponent<T>> {
  static void declare(Field& field, const T& defaults) {
    Codec<T>::declare(field, defaults);
    set_component(field, T::kSlotKind);
  }
  static void write(Value& /*value*/, const T& /*in*/) {}
  static void read(const Value& value, T& out) {
    Codec<T>::read(value, out);
    out.config = &value;
  }
};

namespace core {
namespace {

// Far above real use, and low enough that products of these cannot overflow.
constexpr double kMaxBatch = 1e9;
constexpr double kMaxAccumulation = 1e6;
constexpr double kMaxEpochs = 1e9;

}  // namespace

void MetaSettings::describe(Args<MetaSettings>& args) {
  using S = MetaSettings;
  args.field("save_dir", &S::save_dir,
             "The folder in which a run's folder is made, if there is no -o.");
  args.field("description", &S::description, "A note about this run, for your own use.");
  args.field("seed", &S::seed,
             "The random seed. It decides the first weights, the order of the data and all other "
             "randomness.");
  args.field("device", &S::device,
             "The device to train on. With auto, it is a GPU if there is one.")
      .choices({"auto", "cpu", "cuda"});
  args.field("precision", &S::precision, "Precision of the forward pass. Weights stay in fp32.")
      .choices({"fp32", "bf16", "fp16"});
  args.field(
      "use_amp", &S::use_amp,
      "Train in mixed precision: fp16 on a GPU, or bf16 on a processor that has instructions for "
      "it. Validation and --predict stay in fp32.");
  args.field("keep_reproducibility", &S::keep_reproducibility,
             "On a GPU, use only deterministic kernels, so that a repeated or resumed run gives "
             "the same bits. This can be slower. A run on a CPU repeats exactly without this.");
  args.field("cudnn_enable", &S::cudnn_enable, "Use cuDNN on a GPU.");
  args.field("tf32", &S::tf32,
             "On a GPU, round the inputs of fp32 products to TF32, which is faster and has 10 bits "
             "of mantissa. It applies to matrix products, convolutions and RNNs.");
  args.field("cuda_graphs", &S::cuda_graphs,
             "On one GPU, capture the forward and backward passes as a CUDA graph, and replay it "
             "in later steps. This speeds up small models whose steps all do the same.");
  args.field("channels_last", &S::channels_last,
             "Run 2-D convolutions in the channels-last memory layout, which is faster.");
  args.field("matmul", &S::matmul,
             "Whose code multiplies fp32 matrices on a CPU. With auto, it is trainer's own on AMD "
             "processors, and LibTorch's on others.")
      .choices({"auto", "trainer", "onednn", "libtorch"});
  args.field(
      "fast_kernels", &S::fast_kernels,
      "On a CPU, replace some of LibTorch's layers with faster ones. Results differ by rounding.");
  args.field("keep_freed_memory", &S::keep_freed_memory,
             "On a CPU, keep the memory that a step frees, so that the next step can reuse it.");
  args.field("plugin_path", &S::plugin_path,
             "Folders to search for plugins, before the standard ones.");
  args.field("timeout", &S::timeout,
             "Seconds without progress after which a rank counts as stuck, and the run ends.")
      .above(0)
      .max(1e7);
  args.field("preloaded_model_path", &S::preloaded_model_path,
             "A file of weights, a checkpoint, a run folder or a hub name to start from. -P sets "
             "this.")
      .or_hub_name(HubFiles::kWeights);
  args.field(
      "strict_preload", &S::strict_preload,
      "Refuse preloaded weights that do not fit the model exactly. --no-strict turns this off.");
  args.field("preload_except", &S::preload_except,
             "Patterns of parameter names that are not preloaded, such as \"fc.*\".");
  args.field("preload_prefix", &S::preload_prefix,
             "A prefix to remove from the names of the preloaded weights.");
}

void LoaderSettings::describe(Args<LoaderSettings>& args) {
  using S = LoaderSettings;
  args.field("batch_size", &S::batch_size, "The number of samples in one rank's batch.")
      .min(1)
      .max(kMaxBatch);
  args.field("global_batch_size", &S::global_batch_size,
             "The number of samples in the batches of all ranks together. It overrides batch_size.")
      .min(1)
      .max(kMaxBatch);
  args.field("num_workers", &S::num_workers,
             "The number of threads that load data for each rank. With 0, the training thread "
             "loads it.")
      .min(0)
      .max(256);
  args.field("shuffle", &S::shuffle, "Read the samples in a new random order in each epoch.");
  args.field("drop_last", &S::drop_last,
             "Leave out an epoch's last batch if it is smaller than the others.");
  args.field("pin_memory", &S::pin_memory,
             "Put batches into page-locked memory, which makes copies to a GPU faster.");
  args.field("max_skipped_share", &S::max_skipped_share,
             "Stop the run if more than this share of the dataset cannot be read. A small dataset "
             "may still lose 20 samples, if that is at most two thirds of it.")
      .min(0)
      .max(1);
}

void TrainSettings::describe(Args<TrainSettings>& args) {
  using S = TrainSettings;
  args.field("epochs", &S::epochs, "End the run after this many epochs.").min(1).max(kMaxEpochs);
  args.field("max_steps", &S::max_steps, "End the run after this many optimizer steps.").min(1);
  args.field("max_seconds", &S::max_seconds,
             "Save and stop before the command has run for this many seconds. -R goes on.")
      .above(0);
  args.field("accumulation_steps", &S::accumulation_steps,
             "The number of batches whose gradients are added up for one optimizer step.")
      .min(1)
      .max(kMaxAccumulation);
  args.field("clip_grad_norm_value", &S::clip_grad_norm_value,
             "Scale an optimizer's gradient down if its norm is larger than this.")
      .above(0);
  args.field("log_interval", &S::log_interval,
             "The number of steps between two training lines in metrics.jsonl.")
      .min(1);
  args.field("save_checkpoint_interval", &S::save_checkpoint_interval,
             "Save a checkpoint after every so many epochs.")
      .min(1);
  args.field("save_checkpoint_steps", &S::save_checkpoint_steps,
             "Save a checkpoint after every so many steps.")
      .min(1);
  args.field("keep_checkpoints", &S::keep_checkpoints,
             "The number of recent checkpoints to keep. The best one is kept as well.")
      .min(1);
  args.field("on_non_finite", &S::on_non_finite,
             "Whether a NaN or an infinity in the loss or a gradient stops the run, or skips that "
             "step.")
      .choices({"stop", "skip"});
  args.field("initial_loss_scale", &S::initial_loss_scale,
             "The factor by which the loss is scaled at the start of a run in fp16.")
      .min(1)
      .max(1e30);
  args.field("loss_scale_interval", &S::loss_scale_interval,
             "The number of steps without an overflow after which fp16's loss scale doubles.")
      .min(1)
      .max(1e9);
  args.field("sync_batch_norm", &S::sync_batch_norm,
             "Compute BatchNorm's statistics over the samples of all ranks.");
  args.field("broadcast_buffers", &S::broadcast_buffers,
             "Copy rank 0's buffers to the other ranks before each step, as PyTorch's DDP does.");
  args.field(
      "freeze", &S::freeze,
      "Patterns of the parameters that are not trained, such as \"layer1.*\". A pattern that "
      "starts with ! makes an exception. A frozen BatchNorm also keeps its statistics.");
  args.field("recompute_activations", &S::recompute_activations,
             "Compute activations again in the backward pass instead of keeping them. This saves "
             "memory, and costs about one more forward pass.");
  args.field("shard_optimizer", &S::shard_optimizer,
             "Split the optimizer's state over the ranks, so that each keeps only its share.");
  args.field("bucket_cap_mb", &S::bucket_cap_mb,
             "The size in MiB of the buckets in which gradients are summed across ranks.")
      .above(0)
      .max(1e6);
}

void ValidationSettings::describe(Args<ValidationSettings>& args) {
  using S = ValidationSettings;
  args.field("validation_interval", &S::validation_interval, "Validate after every so many epochs.")
      .min(1);
  args.field("validation_steps", &S::validation_steps, "Validate after every so many steps.")
      .min(1);
  args.field("monitor", &S::monitor,
             "The name of the validation score that chooses the best checkpoint.");
  args.field("save_max_metric_score", &S::save_max_metric_score,
             "Whether a higher value of the monitored score is better.");
  args.field("sanity_check", &S::sanity_check,
             "Try one validation batch before the first step, so that a mistake shows at once. Its "
             "scores are not kept.");
}

template <class Self>
void DatasetSlot::describe(Args<Self>& args) {
  args.field("dataloader", &DatasetSlot::dataloader,
             "How this dataset's samples are put into batches.");
}

void TrainDatasetSlot::describe(Args<TrainDatasetSlot>& args) {
  DatasetSlot::describe(args);
  args.field("sampler", &TrainDatasetSlot::sampler,
             "Chooses each epoch's samples and their order, in place of dataloader.shuffle.");
}

void OptimizerSlot::describe(Args<OptimizerSlot>& args) {
  args.field("models", &OptimizerSlot::models,
             "The names of the models whose parameters this optimizer updates.");
  args.field("clip_grad_norm_value", &OptimizerSlot::clip_grad_norm_value,
             "Scale this optimizer's gradient down if its norm is larger than this. It overrides "
             "the key in [trainer.train].")
      .above(0);
}

void TrainerSlot::describe(Args<TrainerSlot>& args) {
  args.field("train", &TrainerSlot::train, "The length of training, and when it logs and saves.");
  args.field("validation", &TrainerSlot::validation,
             "When to validate, and which score chooses the best checkpoint.");
}

void Settings::describe(Args<Settings>& args) {
  using S = Settings;
  args.field("meta", &S::meta,
             "Settings for the whole run, such as the seed, the device and the precision.");
  args.field("requires", &S::requirements,
             "The plugin versions that this config needs, such as acme = \">=1.2\".");
  args.field("train_dataset", &S::train_dataset,
             "The dataset to train on. Add [train_dataset], with a path and args.");
  args.field("validation_dataset", &S::validation_dataset,
             "The dataset that validation scores the model on.");
  args.field("model", &S::model, "The model to train.");
  args.field("models", &S::models, "Several models, each in a table with its name.");
  args.field("loss_function", &S::loss_function, "The loss function.");
  args.field("optimizer", &S::optimizer, "The optimizer. By default it is std.Adam.");
  args.field("optimizers", &S::optimizers, "Several optimizers, each in a table with its name.");
  args.field("scheduler", &S::scheduler,
             "The learning rate schedule for every optimizer that has none in [schedulers].");
  args.field("schedulers", &S::schedulers,
             "Learning rate schedules, each in a table with the name of its optimizer.");
  args.field("metrics", &S::metrics,
             "The scores that validation computes, each in a table with its name.");
  args.field("callbacks", &S::callbacks,
             "Components that react to events, such as early stopping.");
  args.field("trainer", &S::trainer,
             "The component that defines a training step, and the settings of the loop around it.");
}

void declare_settings(detail::Field& schema) {
  Settings defaults;
  defaults.validation_dataset.emplace().dataloader.shuffle = false;
  detail::Codec<Settings>::declare(schema, defaults);
}

bool is_host_name(std::string_view name) {
  constexpr std::array kKeys = {
      "phase", "step", "epoch", "samples", "samples_per_second", "data_wait_seconds"};
  constexpr std::array kFamilies = {"loss", "lr", "grad_norm", "loss_scale", "host"};
  return std::ranges::count(kKeys, name) > 0 ||
         std::ranges::count(kFamilies, name.substr(0, name.find('/'))) > 0;
}

bool is_core_table(const std::string& section) {
  const auto is_within = [&](const std::string& table) {
    return (section + ".").starts_with(table + ".");
  };
  if (section.starts_with("trainer.")) {
    return std::ranges::any_of(
        std::array{"trainer.path", "trainer.args", "trainer.train", "trainer.validation"},
        is_within);
  }
  detail::Field schema;
  declare_settings(schema);
  return std::ranges::any_of(schema.children, is_within, &detail::Field::name);
}

Settings read_settings(const Value& resolved) {
  auto settings = detail::read_options<Settings>(resolved);
  if (settings.model) {
    settings.models.emplace_back("model", *settings.model);
  }
  if (settings.optimizer) {
    settings.optimizers.emplace_back("optimizer", *settings.optimizer);
  }
  return settings;
}

}  // namespace core
}  // namespace trainer
