#pragma once

// The keys that the core itself reads, declared the way a plugin declares its arguments.

#include <trainer/args.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/config/value.h"

namespace trainer::core {

struct MetaSettings {
  fs::path save_dir = "runs";
  std::string description;
  std::int64_t seed = 0;
  std::string device = "auto";
  std::string precision = "fp32";
  bool use_amp = false;
  bool keep_reproducibility = false;
  bool cudnn_enable = true;
  bool tf32 = false;
  bool cuda_graphs = false;
  bool channels_last = true;
  std::string matmul = "auto";
  bool fast_kernels = true;
  bool keep_freed_memory = true;
  std::vector<fs::path> plugin_path;
  std::optional<double> timeout = 1800;
  std::optional<fs::path> preloaded_model_path;
  bool strict_preload = true;
  std::vector<std::string> preload_except;
  std::string preload_prefix;

  static void describe(Args<MetaSettings>& args);
};

struct LoaderSettings {
  std::int64_t batch_size = 32;
  std::optional<std::int64_t> global_batch_size;
  std::int64_t num_workers = 1;
  bool shuffle = true;
  bool drop_last = false;
  bool pin_memory = false;
  double max_skipped_share = 0.1;

  std::int64_t global_batch(std::int64_t world_size) const {
    return global_batch_size.value_or(batch_size * world_size);
  }
  static void describe(Args<LoaderSettings>& args);
};

struct TrainSettings {
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> max_steps;
  std::optional<double> max_seconds;
  std::int64_t accumulation_steps = 1;
  std::optional<double> clip_grad_norm_value;
  std::int64_t log_interval = 50;
  std::optional<std::int64_t> save_checkpoint_interval = 1;
  std::optional<std::int64_t> save_checkpoint_steps;
  std::int64_t keep_checkpoints = 2;
  std::string on_non_finite = "stop";
  double initial_loss_scale = 65536;
  std::int64_t loss_scale_interval = 2000;
  bool sync_batch_norm = false;
  bool broadcast_buffers = false;
  std::vector<std::string> freeze;
  bool recompute_activations = false;
  bool shard_optimizer = false;
  double bucket_cap_mb = 25;

  static void describe(Args<TrainSettings>& args);
};

struct ValidationSettings {
  std::optional<std::int64_t> validation_interval = 1;
  std::optional<std::int64_t> validation_steps;
  std::optional<std::string> monitor;
  bool save_max_metric_score = false;
  bool sanity_check = true;

  static void describe(Args<ValidationSettings>& args);
};

/// A component's table. Deriving from it adds keys beside `path` and `args`.
template <Kind kOfKind>
struct Slot {
  static constexpr Kind kSlotKind = kOfKind;
  const Value* config = nullptr;

  template <class Self>
  static void describe(Args<Self>& /*args*/) {}
};

/// Marks a Slot as a component, for its Codec.
template <class T>
struct AsComponent : T {};

struct DatasetSlot : Slot<Kind::kDataset> {
  LoaderSettings dataloader;
  template <class Self>
  static void describe(Args<Self>& args);
};

struct OptimizerSlot : Slot<Kind::kOptimizer> {
  std::vector<std::string> models;
  std::optional<double> clip_grad_norm_value;
  static void describe(Args<OptimizerSlot>& args);
};

struct TrainerSlot : Slot<Kind::kTrainer> {
  TrainSettings train;
  ValidationSettings validation;
  static void describe(Args<TrainerSlot>& args);
};

struct TrainDatasetSlot : DatasetSlot {
  std::optional<AsComponent<Slot<Kind::kSampler>>> sampler;
  static void describe(Args<TrainDatasetSlot>& args);
};

using ModelSlot = Slot<Kind::kModel>;
using SchedulerSlot = Slot<Kind::kScheduler>;

/// A whole config. It points into the Value that it was read from.
struct Settings {
  MetaSettings meta;
  Named<std::optional<std::string>> requirements;
  AsComponent<TrainDatasetSlot> train_dataset;
  std::optional<AsComponent<DatasetSlot>> validation_dataset;
  std::optional<AsComponent<ModelSlot>> model;
  Named<AsComponent<ModelSlot>> models;
  std::optional<AsComponent<Slot<Kind::kLoss>>> loss_function;
  std::optional<AsComponent<OptimizerSlot>> optimizer;
  Named<AsComponent<OptimizerSlot>> optimizers;
  std::optional<AsComponent<SchedulerSlot>> scheduler;
  Named<AsComponent<SchedulerSlot>> schedulers;
  Named<AsComponent<Slot<Kind::kMetric>>> metrics;
  Named<AsComponent<Slot<Kind::kCallback>>> callbacks;
  AsComponent<TrainerSlot> trainer;

  static void describe(Args<Settings>& args);
};

void declare_settings(detail::Field& schema);

/// Whether the core writes that key to metrics.jsonl. Those that it gains will be under "host/".
bool is_host_name(std::string_view name);

/// Whether a plugin's section would take a table of the core's. Only `[trainer]` is open to them.
bool is_core_table(const std::string& section);

/// `resolved` has passed the check against declare_settings. `[model]` and `[optimizer]` come back
/// as the only entries of `models` and `optimizers`, named "model" and "optimizer".
Settings read_settings(const Value& resolved);

}  // namespace trainer::core
