#include "core/engine/saver.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>

#include "core/base/guard.h"
#include "core/checkpoint/safetensors.h"
#include "core/checkpoint/store.h"
#include "core/dist/threads.h"
#include "core/engine/state_files.h"

namespace trainer::core {
namespace {

bool is_finite(const at::Tensor& tensor) { return tensor.isfinite().all().item<bool>(); }

}  // namespace

Saver::Saver(Run& run, Assembly& assembly) : run_(&run), assembly_(&assembly) {
  for (const auto& [name, tensor] : assembly.models.weights()) {
    if (run.group.is_main() && tensor.is_floating_point() && is_finite(tensor)) {
      finite_at_start_.insert(name);
    }
  }
}

void Saver::gather_differing(const States& states, Snapshot& snapshot) const {
  const Group& group = run_->group;
  Json checksums = Json::object();
  for (const auto& [location, tensors] : states) {
    Checksum checksum;
    write_safetensors(tensors, [&](std::string_view piece) { checksum.add(piece); });
    checksums[location] = {checksum.bytes, checksum.crc};
  }
  const std::vector<Json> all = group.exchange(checksums);
  for (const auto& entry : states) {
    const std::string& location = entry.first;
    const auto differs = [&](const Json& theirs) {
      return theirs.at(location) != all.front().at(location);
    };
    if (std::ranges::none_of(all, differs)) {
      continue;
    }
    std::string own;
    if (differs(checksums)) {
      write_safetensors(entry.second, [&](std::string_view piece) { own += piece; });
    }
    for (int rank = 0; std::string& bytes : group.exchange_bytes(own)) {
      if (!bytes.empty()) {
        snapshot.plain_files[state_file(location, rank)] = std::move(bytes);
      }
      ++rank;
    }
  }
}

void Saver::save() {
  wait();
  assembly_->fire(Event::kCheckpoint);
  Snapshot snapshot;
  const States states = capture_states(*assembly_);
  if (run_->group.size() > 1) {
    auto with_buffers = states;
    const NamedTensors buffers = assembly_->models.buffers();
    with_buffers[kBuffersLocation] = TensorMap(buffers.begin(), buffers.end());
    gather_differing(with_buffers, snapshot);
  }
  Totals unlogged = run_->unlogged.merged(run_->group);
  if (!run_->history) {
    return;
  }
  snapshot.manifest = {.position = run_->position,
                       .world_size = run_->group.size(),
                       .runtime = run_->runtime.to_string(),
                       .dataset_size = assembly_->training.value().sampler.dataset_size,
                       .best = run_->best,
                       .scores = run_->scores,
                       .unlogged = std::move(unlogged),
                       .log_sizes = run_->history->sizes(),
                       .plugins = run_->catalog.builds(),
                       .files = {}};
  snapshot.plain_files[kConfigFile] = to_toml(*run_->config.resolved);
  snapshot.tensor_files[kWeightsFile] = frozen_copies(assembly_->models.weights());
  for (const auto& [location, tensors] : states) {
    snapshot.tensor_files[state_file(location, 0)] = frozen_copies(tensors);
  }
  own_status().saving = true;
  writing_ = std::async(std::launch::async, [this, kept = std::move(snapshot)]() mutable {
    const auto done = c10::make_scope_exit([] { own_status().saving = false; });
    // Moved here, the copy is freed with the write, not with the future.
    write(Snapshot(std::move(kept)));
  });
}

void Saver::write(const Snapshot& snapshot) const {
  compute_on_this_thread_only();
  const std::int64_t step = snapshot.manifest.position.step;
  try {
    for (const auto& [name, tensor] : snapshot.tensor_files.at(kWeightsFile)) {
      if (finite_at_start_.contains(name) && !is_finite(tensor)) {
        fail("{} is no longer finite; lower the learning rate, or clip the gradients", name);
      }
    }
    sync_logs(run_->task.output, snapshot.manifest.log_sizes);
    CheckpointStore(run_->task.output.checkpoints())
        .add(snapshot, run_->settings().trainer.train.keep_checkpoints);
    const File marker(run_->task.output.saved_marker(), O_WRONLY | O_CREAT);
  } catch (const std::exception& error) {
    fail("the checkpoint of step {} was not saved: {}\nearlier checkpoints are unharmed", step,
         error.what());
  }
  run_->log.debug(fmt::format("saved the checkpoint of step {}", step));
}

void Saver::poll() {
  if (!own_status().saving) {
    wait();
  }
}

void Saver::wait() {
  if (writing_.valid()) {
    static const std::string label = "writing a checkpoint";
    const Activity activity(label);
    writing_.get();
  }
}

}  // namespace trainer::core
