#include "core/train/checkpoint_writer.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>

#include "core/base/error_context.h"
#include "core/checkpoint/fingerprint.h"
#include "core/checkpoint/safetensors.h"
#include "core/checkpoint/store.h"
#include "core/dist/threads.h"

namespace trainer::core {
namespace {

/// A larger state on the CPU is written from where it is, since a copy would nearly double the
/// memory. That takes about as long as copying it, as it goes only into the system's file cache.
constexpr std::size_t kMaxCopiedBytes = std::size_t{32} << 20U;

/// Unlike isfinite(), it makes no tensor of the same size.
bool is_finite(const at::Tensor& tensor) {
  if (tensor.numel() == 0) {
    return true;
  }
  const auto [lowest, highest] = at::aminmax(tensor.detach());
  return at::stack({lowest, highest}).isfinite().all().item<bool>();
}

std::size_t bytes_on_cpu(const Snapshot& snapshot) {
  std::size_t bytes = 0;
  for (const auto& file : snapshot.tensor_files) {
    for (const auto& entry : file.second) {
      bytes += entry.second.is_cpu() ? entry.second.nbytes() : 0;
    }
  }
  return bytes;
}

}  // namespace

CheckpointWriter::CheckpointWriter(const RankContext& rank, Components& components,
                                   RunFolder folder)
    : rank_(&rank),
      components_(&components),
      folder_(std::move(folder)),
      label_(rank.label("writing a checkpoint")),
      metadata_(to_metadata(components.data_info)) {
  for (const auto& [name, tensor] : components.models.weights()) {
    if (!fits_safetensors(tensor)) {
      throw SharedError(c10::str("a checkpoint cannot hold ", name, ", which is a ",
                                 tensor.layout(), " tensor of ", tensor.scalar_type(),
                                 "\nregister it as a dense tensor of a usual type"));
    }
    // Types of one byte have no kernel for this.
    if (rank.group.is_main() && tensor.is_floating_point() && tensor.element_size() > 1 &&
        is_finite(tensor)) {
      finite_at_start_.insert(name);
    }
  }
}

/// Adds a file for each state in which a rank differs from rank 0.
void CheckpointWriter::gather_differing(const ComponentStates& states, Snapshot& snapshot) const {
  const Group& group = rank_->group;
  Json checksums = Json::object();
  for (const auto& [name, tensors] : states) {
    checksums[name] = fingerprint(tensors);
  }
  const std::vector<Json> all = group.all_gather(checksums);
  for (const auto& entry : states) {
    const std::string& name = entry.first;
    const auto differs = [&](const Json& theirs) {
      return theirs.at(name) != all.front().at(name);
    };
    if (std::ranges::none_of(all, differs)) {
      continue;
    }
    std::string own;
    if (differs(checksums)) {
      write_safetensors(entry.second, [&](std::string_view piece) { own += piece; });
    }
    for (int rank = 0; std::string& bytes : group.all_gather_bytes(own)) {
      if (!bytes.empty()) {
        snapshot.plain_files[state_file(name, rank)] = std::move(bytes);
      }
      ++rank;
    }
  }
}

/// The weights under an adapter are written with the first checkpoint only. One that changes later,
/// as by pruning, stays in the checkpoint's own file, which is read first.
void CheckpointWriter::take_out_frozen(Snapshot& snapshot) {
  const NamedTensors frozen = components_->models.adapted_weights();
  if (frozen_files_.empty() && !frozen.empty()) {
    const Activity activity(label_);
    attempt(snapshot.manifest.state.step, [&] {
      frozen_files_.insert(CheckpointStore(folder_.checkpoints())
                               .add_frozen({frozen.begin(), frozen.end()}, rank_->monitor));
    });
    for (const auto& [name, tensor] : frozen) {
      frozen_versions_[name] = tensor._version();
    }
  }
  std::erase_if(snapshot.tensor_files[kWeightsFile], [&](const auto& entry) {
    const auto written = frozen_versions_.find(entry.first);
    return written != frozen_versions_.end() && written->second == entry.second._version() &&
           !entry.second.requires_grad();
  });
  snapshot.manifest.frozen_files = frozen_files_;
}

void CheckpointWriter::save(Manifest manifest) {
  Snapshot snapshot{.manifest = std::move(manifest),
                    .tensor_files = {},
                    .metadata = metadata_,
                    .plain_files = {}};
  const ComponentStates states = components_->state_dict();
  components_->channels_last.check(rank_->group);
  if (rank_->group.size() > 1) {
    auto with_buffers = states;
    for (const ComponentInstance& instance : components_->instances) {
      if (instance.shard) {
        with_buffers.erase(instance.table);
      }
    }
    const NamedTensors buffers = components_->models.buffers();
    with_buffers[kBuffersState] = TensorMap(buffers.begin(), buffers.end());
    gather_differing(with_buffers, snapshot);
  }
  if (!rank_->group.is_main()) {
    return;
  }
  snapshot.plain_files[kConfigFile] = to_toml(*rank_->config.resolved);
  const NamedTensors weights = components_->models.weights();
  snapshot.tensor_files[kWeightsFile] = TensorMap(weights.begin(), weights.end());
  for (const auto& [name, tensors] : states) {
    snapshot.tensor_files[state_file(name, 0)] = tensors;
  }
  rank_->monitor.set_phase(RankMonitor::Phase::kSaving, true);
  take_out_frozen(snapshot);
  if (bytes_on_cpu(snapshot) > kMaxCopiedBytes) {
    const Activity activity(label_);
    attempt(snapshot.manifest.state.step, [&] {
      check_finite(snapshot);
      CheckpointStore(folder_.checkpoints()).begin(snapshot, rank_->monitor);
    });
  }
  for (auto& entry : snapshot.tensor_files) {
    entry.second = cpu_copies(entry.second);
  }
  writing_ = std::async(std::launch::async, [this, kept = std::move(snapshot)]() mutable {
    const auto done =
        c10::make_scope_exit([&] { rank_->monitor.set_phase(RankMonitor::Phase::kSaving, false); });
    write(std::move(kept));
  });
}

void CheckpointWriter::attempt(std::int64_t step, const std::function<void()>& part) {
  try {
    part();
  } catch (const std::exception& error) {
    fail("the checkpoint of step {} was not saved: {}\nearlier checkpoints are unharmed", step,
         error.what());
  }
}

void CheckpointWriter::check_finite(const Snapshot& snapshot) const {
  for (const auto& [name, tensor] : snapshot.tensor_files.at(kWeightsFile)) {
    if (finite_at_start_.contains(name) && !is_finite(tensor)) {
      fail("{} is no longer finite; lower the learning rate, or clip the gradients", name);
    }
  }
}

void CheckpointWriter::write(Snapshot snapshot) const {
  compute_on_this_thread_only();
  const std::int64_t step = snapshot.manifest.state.step;
  attempt(step, [&] {
    if (!snapshot.tensor_files.empty()) {
      check_finite(snapshot);
    }
    // The logs must be as durable as the checkpoint that records their sizes.
    for (const auto& entry : snapshot.manifest.log_sizes) {
      if (const fs::path file = folder_.root() / entry.first; fs::exists(file)) {
        File(file, O_RDONLY).sync();
      }
    }
    CheckpointStore(folder_.checkpoints())
        .add(std::move(snapshot), rank_->settings().trainer.train.keep_checkpoints, rank_->monitor);
    const File marker(folder_.saved_marker(), O_WRONLY | O_CREAT);
  });
  rank_->log.debug(fmt::format("saved the checkpoint of step {}", step));
}

void CheckpointWriter::poll() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    wait();
  }
}

void CheckpointWriter::wait() {
  if (writing_.valid()) {
    const Activity activity(label_);
    writing_.get();
  }
}

}  // namespace trainer::core
