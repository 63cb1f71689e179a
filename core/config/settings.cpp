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
  args.field("save_dir", &S::save_dir, "Holds the run folders.");
  args.field("description", &S::description, "A note of your own.");
  args.field("seed", &S::seed, "Decides the first weights, the data order and all randomness.");
  args.field("device", &S::device, "Where to train.").choices({"auto", "cpu", "cuda"});
  args.field("precision", &S::precision, "Of the forward pass.").choices({"fp32", "bf16", "fp16"});
  args.field("use_amp", &S::use_amp, "fp16 on a GPU, and bf16 on a processor that has it.");
  args.field("keep_reproducibility", &S::keep_reproducibility, "Only deterministic kernels.");
  args.field("cudnn_enable", &S::cudnn_enable, "Use cuDNN on a GPU.");
  args.field("channels_last", &S::channels_last, "The faster layout for 2-D convolutions.");
  args.field("matmul", &S::matmul, "Whose fp32 matrix products a CPU uses.")
      .choices({"auto", "onednn", "libtorch"});
  args.field("fast_kernels", &S::fast_kernels, "Faster layers than LibTorch's, on a CPU.");
  args.field("keep_freed_memory", &S::keep_freed_memory, "For the next step, on a CPU.");
  args.field("plugin_path", &S::plugin_path, "Folders with plugins.");
  args.field("timeout", &S::timeout, "Seconds without progress before a rank counts as stuck.")
      .above(0)
      .max(1e7);
  args.field("preloaded_model_path", &S::preloaded_model_path, "The weights to start from (-P).");
  args.field("strict_preload", &S::strict_preload, "Those weights must fit the model exactly.");
  args.field("preload_except", &S::preload_except, "Patterns of names that are not loaded.");
  args.field("preload_prefix", &S::preload_prefix, "Taken off the file's names that have it.");
}

void LoaderSettings::describe(Args<LoaderSettings>& args) {
  using S = LoaderSettings;
  args.field("batch_size", &S::batch_size, "Samples for each rank.").min(1).max(kMaxBatch);
  args.field("global_batch_size", &S::global_batch_size, "Samples for all ranks together.")
      .min(1)
      .max(kMaxBatch);
  args.field("num_workers", &S::num_workers, "DataLoader threads for each rank.").min(0).max(256);
  args.field("shuffle", &S::shuffle, "A new order in each epoch.");
  args.field("drop_last", &S::drop_last, "Leave out an epoch's last, smaller batch.");
  args.field("pin_memory", &S::pin_memory, "Page-locked batches, for copies to a GPU.");
}

void TrainSettings::describe(Args<TrainSettings>& args) {
  using S = TrainSettings;
  args.field("epochs", &S::epochs, "End after this many epochs.").min(1).max(kMaxEpochs);
  args.field("max_steps", &S::max_steps, "End after this many steps.").min(1);
  args.field("accumulation_steps", &S::accumulation_steps, "Batches in a step.")
      .min(1)
      .max(kMaxAccumulation);
  args.field("clip_grad_norm_value", &S::clip_grad_norm_value, "Largest gradient norm.").above(0);
  args.field("log_interval", &S::log_interval, "Steps between training lines.").min(1);
  args.field("save_checkpoint_interval", &S::save_checkpoint_interval, "Epochs between saves.")
      .min(1);
  args.field("save_checkpoint_steps", &S::save_checkpoint_steps, "Steps between saves.").min(1);
  args.field("keep_checkpoints", &S::keep_checkpoints, "How many stay, beside the best.").min(1);
  args.field("on_non_finite", &S::on_non_finite, "What a NaN or an infinity leads to.")
      .choices({"stop", "skip"});
  args.field("initial_loss_scale", &S::initial_loss_scale, "Where fp16's loss scale starts.")
      .min(1)
      .max(1e30);
  args.field("loss_scale_interval", &S::loss_scale_interval, "Good steps before it doubles.")
      .min(1)
      .max(1e9);
  args.field("sync_batch_norm", &S::sync_batch_norm, "BatchNorm over all ranks' samples.");
  args.field("broadcast_buffers", &S::broadcast_buffers, "Copy rank 0's buffers at each step.");
  args.field("bucket_cap_mb", &S::bucket_cap_mb, "Gradients that are sent together, in MiB.")
      .above(0)
      .max(1e6);
}

void ValidationSettings::describe(Args<ValidationSettings>& args) {
  using S = ValidationSettings;
  args.field("validation_interval", &S::validation_interval, "Epochs between validations.").min(1);
  args.field("validation_steps", &S::validation_steps, "Steps between validations.").min(1);
  args.field("monitor", &S::monitor, "The score that chooses the best checkpoint.");
  args.field("save_max_metric_score", &S::save_max_metric_score, "Higher is better.");
}

void DatasetSlot::describe(Args<DatasetSlot>& args) {
  args.field("dataloader", &DatasetSlot::dataloader, "How batches are made.");
}

void OptimizerSlot::describe(Args<OptimizerSlot>& args) {
  args.field("models", &OptimizerSlot::models, "The models whose parameters it updates.");
  args.field("clip_grad_norm_value", &OptimizerSlot::clip_grad_norm_value,
             "Largest gradient norm, for this optimizer.")
      .above(0);
}

void TrainerSlot::describe(Args<TrainerSlot>& args) {
  args.field("train", &TrainerSlot::train, "The training loop.");
  args.field("validation", &TrainerSlot::validation, "When to validate, and what is best.");
}

void Settings::describe(Args<Settings>& args) {
  using S = Settings;
  args.field("meta", &S::meta, "About the whole run.");
  args.field("requires", &S::requirements, "Plugins' versions, as in acme = \">=1.2\".");
  args.field("train_dataset", &S::train_dataset, "Add [train_dataset], with a path and args.");
  args.field("validation_dataset", &S::validation_dataset, "The data to score on.");
  args.field("model", &S::model, "The model.");
  args.field("models", &S::models, "Several models.");
  args.field("loss_function", &S::loss_function, "The loss.");
  args.field("optimizer", &S::optimizer, "The optimizer.");
  args.field("optimizers", &S::optimizers, "Several optimizers.");
  args.field("scheduler", &S::scheduler, "The schedule of every optimizer without its own.");
  args.field("schedulers", &S::schedulers, "Schedules, by the name of their optimizer.");
  args.field("metrics", &S::metrics, "Validation scores.");
  args.field("callbacks", &S::callbacks, "Components that react to events.");
  args.field("trainer", &S::trainer, "The step, and the loop around it.");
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
