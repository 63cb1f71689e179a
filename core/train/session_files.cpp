// The parts of Session that load its state, and that write to its run folder.

#include "core/base/install.h"
#include "core/checkpoint/store.h"
#include "core/train/data_facts.h"
#include "core/train/resume.h"
#include "core/train/session.h"

namespace trainer::core {

// Where the run starts from.

void Session::plan_steps() {
  if (const auto& training = components_.training) {
    // With drop_last, a larger batch than before may not fit into what is left of the epoch.
    if (training->sampler.batches_from(state_.offset) == 0) {
      state_.start_next_epoch();
    }
    schedule_ = Schedule(rank_->settings().trainer, components_.validation.has_value(),
                         training->sampler, state_);
    schedule_.lengthen_to(options_.min_epochs);
  }
}

bool Session::resume() {
  const RunFolder& resume_from = options_.resume_from;
  const bool trains = options_.stage == Stage::kTrain;
  resumed_ = resume_from.exists() ? find_checkpoint(*rank_, resume_from, trains) : std::nullopt;
  if (!resumed_) {
    return false;
  }
  const Checkpoint& checkpoint = *resumed_;
  rank_->log.info("resuming from " + resume_from.shown(checkpoint.folder()));
  const ConfigChanges changes = check_resumable(*rank_, components_, fingerprints_, checkpoint);
  const Manifest& manifest = checkpoint.manifest();
  state_ = manifest.state;
  if (changes.touch({"trainer.train.epochs", "trainer.train.max_steps", "callbacks.*"})) {
    state_.stop_reason.clear();
  }
  scores_.resume(manifest.scores, manifest.best, changes,
                 differ(manifest.fingerprints.validation, fingerprints_.validation));
  if (rank_->group.is_main()) {
    logger_.training_sums().add(manifest.unlogged);
  }
  load_checkpoint(*rank_, components_, checkpoint);
  plan_steps();
  return true;
}

SessionState Session::state_dict() {
  SessionState saved{.train = state_,
                     .scores = scores_.scores(),
                     .weights = cpu_copies(components_.models.weights()),
                     .components = components_.state_dict()};
  for (auto& entry : saved.components) {
    entry.second = cpu_copies(entry.second);
  }
  return saved;
}

void Session::load_state_dict(const SessionState& state) {
  state_ = state.train;
  scores_.set_scores(state.scores);
  for (const auto& [name, tensor] : components_.models.weights()) {
    tensor.detach().copy_(state.weights.at(name));
  }
  components_.load_state_dict(
      [&](const std::string& name) {
        const auto found = state.components.find(name);
        return found == state.components.end() ? std::nullopt
                                               : std::optional(cpu_copies(found->second));
      },
      rank_->log);
}

// The run folder.

void Session::open_run_folder() {
  const RunFolder& folder = options_.output;
  const bool trains = options_.stage == Stage::kTrain;
  if (folder.exists() && trains) {
    writer_.emplace(*rank_, components_, folder);
  }
  rank_->group.barrier();
  if (folder.exists() && rank_->group.is_main()) {
    // Its config is what makes a folder one that -R can train in.
    if (trains) {
      replace_file(folder.config(), to_toml(*rank_->config.resolved));
    }
    host::SinkOptions sinks{
        .run_folder = folder.root(), .step = state_.step, .config = rank_->config.resolved.get()};
    if (resumed_) {
      CheckpointStore(folder.checkpoints()).rewind_to(*resumed_);
      sinks.log_sizes = resumed_->manifest().log_sizes;
    }
    logger_.open_files(sinks);
  }
  rank_->group.barrier();
}

void Session::write_evaluation(const Evaluation& evaluation) {
  if (options_.output.exists()) {
    logger_.write_row({.phase = host::kValidationPhase,
                       .samples = evaluation.samples,
                       .values = evaluation.logged_values()});
    update_summary({{"status", "completed"}, {"steps", 0}, {"scores", evaluation.scores}});
  }
}

void Session::write_summary(std::string_view status) const {
  const auto& best = scores_.best();
  Json summary = {{"status", status},
                  {"steps", state_.step},
                  {"epochs", state_.epoch},
                  {"samples", state_.samples},
                  {"skipped_steps", state_.skipped_steps},
                  {"skipped_samples", state_.skipped_samples},
                  {"monitor", best ? Json(best->monitor) : Json()},
                  {"best_score", best ? Json(best->score) : Json()},
                  {"best_step", best ? Json(best->step) : Json()},
                  {"scores", scores_.scores()},
                  {"world_size", rank_->group.size()},
                  {"stop_reason", state_.stop_reason.empty() ? Json() : Json(state_.stop_reason)},
                  {"error", nullptr}};
  // A resumed run with nothing left to do keeps the rate that it had.
  if (throughput().steps > 0) {
    summary["samples_per_second"] = throughput().samples_per_second();
  }
  update_summary(std::move(summary));
}

void Session::update_summary(Json fields) const {
  if (options_.output.exists() && rank_->group.is_main()) {
    fields["trainer_version"] = trainer_version();
    fields["plugins"] = rank_->plugins.versions;
    fields["plugin_sha256"] = rank_->plugins.hashes;
    options_.output.update_summary(fields);
  }
}

}  // namespace trainer::core
