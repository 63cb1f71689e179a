#include "core/train/session.h"

#include "core/data/skip_limit.h"
#include "core/train/data_facts.h"

namespace trainer::core {

Session::Session(const RankContext& rank, Interrupts& interrupts, SessionOptions options)
    : rank_(&rank),
      options_(std::move(options)),
      scores_(rank.settings(), rank.log),
      requests_(interrupts, rank.group),
      logger_(rank.group, state_),
      factory_({.rank = rank,
                .scores = scores_,
                .logger = logger_,
                .requests = requests_,
                .progress = [this] { return progress(); },
                .run_folder = options_.output}),
      runner_(rank, components_, logger_,
              [this] { return requests_.pending() || components_.channels_last.has_conflict(); }) {
  factory_.create_all(options_.stage, options_.resume_from, components_);
  fingerprints_ = fingerprints_of(rank, components_);
  plan_steps();
}

// The training loop.

Session::Outcome Session::fit(const std::function<void()>& before_first_step) {
  write_summary("running");
  try {
    start();
    if (state_.step == 0 && before_first_step) {
      before_first_step();
    }
    run_steps();
  } catch (const ConfigMistake& error) {
    if (state_.step == 0) {
      throw;
    }
    throw Error(error.what());
  }
  return end_run();
}

Session::Outcome Session::end_run() {
  finish();
  if (interrupt_ != 0 && (!schedule_.finished(state_) || schedule_.should_validate(state_))) {
    write_summary("interrupted");
    return {.status = Outcome::Status::kInterrupted, .interrupt = interrupt_};
  }
  const bool early = state_.step < schedule_.total_steps() && schedule_.finished(state_);
  write_summary(early ? "stopped" : "completed");
  return {.status = early ? Outcome::Status::kStopped : Outcome::Status::kCompleted};
}

void Session::run_steps() {
  // An interrupt may have come between the checkpoint's step and its validation.
  if (state_.step > 0 && schedule_.should_validate(state_)) {
    log_validate_and_save();
  }
  while (!should_end()) {
    step();
    after_step();
  }
}

void Session::after_step() {
  // Neither a logged count nor a checkpoint must miss a request that is still on its way.
  if (schedule_.should_log(state_)) {
    wait_for_step();
  }
  if (runner_.take_pending_request() || state_.between_epochs() ||
      schedule_.is_regular_save(state_)) {
    sync_stop_requests();
  }
  if (schedule_.finished(state_) && state_.epoch == 0) {
    check_skipped_samples(state_.offset);
  }
  log_validate_and_save();
}

void Session::log_validate_and_save() {
  if (schedule_.should_log(state_)) {
    wait_for_step();
    logger_.log_training(runner_.loss_names());
  }
  if (schedule_.should_validate(state_) && interrupt_ == 0) {
    // A fault in validation shows when it first runs, and must not cost the training before it.
    if (writer_ && (!std::exchange(has_validated_, true) || schedule_.finished(state_))) {
      save();
      wait_for_save();
    }
    validate();
    sync_stop_requests();
  }
  if (writer_ &&
      (std::exchange(save_requested_, false) || interrupt_ != 0 || scores_.is_best(state_.step) ||
       schedule_.finished(state_) || schedule_.is_regular_save(state_))) {
    save();
  }
}

void Session::sync_stop_requests() {
  components_.channels_last.check(rank_->group);
  StopRequests::Decision decision = requests_.sync();
  interrupt_ = std::max(interrupt_, decision.interrupt);
  save_requested_ = save_requested_ || decision.save;
  if (state_.stop_reason.empty()) {
    state_.stop_reason = std::move(decision.reason);
  }
  if (decision.skipped_samples > 0) {
    state_.samples -= decision.skipped_samples;
    state_.skipped_samples += decision.skipped_samples;
    state_.skipped_in_epoch += decision.skipped_samples;
    check_skipped_samples(components_.training.value().sampler.epoch_size);
  }
}

void Session::check_skipped_samples(std::int64_t total) const {
  const std::string problem =
      past_skip_limit(components_.training.value(),
                      {.what = "samples", .skipped = state_.skipped_in_epoch, .total = total});
  if (!problem.empty()) {
    throw SharedError(problem);
  }
}

// What the loop is made of.

void Session::start() {
  if (!std::exchange(has_started_, true)) {
    saved_step_ = state_.step;
    components_.fire(Event::kStart);
  }
}

void Session::step(std::int64_t max_batches) {
  step_on([&] {
    BatchStream& stream = batches_ ? *batches_ : batches_.emplace(components_.training.value());
    return stream.read({.epoch = state_.epoch, .offset = state_.offset},
                       std::min(rank_->settings().trainer.train.accumulation_steps, max_batches));
  });
}

void Session::step_on(const std::function<BatchStream::Batches()>& read) {
  if (state_.between_epochs()) {
    state_.skipped_in_epoch = 0;
    rank_->reseed(Stream::kEpochStart, state_.step);
    components_.fire(Event::kEpochStart);
  }
  const auto began = std::chrono::steady_clock::now();
  BatchStream::Batches batches = read();
  const Seconds waited = std::chrono::steady_clock::now() - began;
  for (const MicroBatch& part : batches.micro_batches) {
    requests_.count_skipped(std::ssize(part.skipped));
  }

  rank_->reseed(Stream::kStep, state_.step);
  if (rank_->settings().trainer.train.broadcast_buffers) {
    rank_->group.broadcast(values_of(components_.models.buffers()));
  }
  components_.fire(Event::kStepStart);
  runner_.run(std::move(batches.micro_batches), progress());
  if (state_.step == 0) {
    components_.models.check_weights(rank_->log);
  }

  ++state_.step;
  state_.epoch = batches.after.epoch;
  state_.offset = batches.after.offset;
  state_.samples += batches.samples;
  state_.validated = false;
  // The progress line needs a first loss.
  state_.skipped_steps += runner_.read_results(/*wait=*/throughput().steps == 0);
  components_.fire(Event::kStepEnd);

  rank_->monitor.report_progress();
  const Seconds spent = std::chrono::steady_clock::now() - began;
  logger_.count_step({.steps = 1, .samples = batches.samples, .spent = spent, .waited = waited},
                     runner_.latest_loss(), schedule_.total_steps());
  if (writer_) {
    writer_->poll();
  }
  if (state_.between_epochs()) {
    on_epoch_end();
  }
}

void Session::wait_for_step() {
  const auto began = std::chrono::steady_clock::now();
  state_.skipped_steps += runner_.read_results(/*wait=*/true);
  logger_.count_wait(std::chrono::steady_clock::now() - began);
}

void Session::end_epoch() {
  if (!state_.between_epochs()) {
    batches_.reset();
    state_.start_next_epoch();
    on_epoch_end();
  }
}

void Session::on_epoch_end() {
  components_.fire(Event::kEpochEnd);
  components_.models.check_weights(rank_->log);
  check_skipped_files(components_.training.value());
}

std::optional<Evaluation> Session::evaluate(std::int64_t max_batches) {
  wait_for_step();
  auto evaluation = run_validation(*rank_, components_, logger_, requests_, max_batches);
  if (evaluation) {
    const bool ends_run = components_.training && max_batches == kAllBatches &&
                          !schedule_.is_regular_validation(state_);
    scores_.set_scores(evaluation->scores, /*was_scheduled=*/!ends_run);
  }
  return evaluation;
}

std::optional<Evaluation> Session::validate(std::int64_t max_batches) {
  auto evaluation = evaluate(max_batches);
  if (!evaluation) {
    return std::nullopt;
  }
  if (max_batches == kAllBatches) {
    scores_.update_best(state_.step, evaluation->skipped);
    state_.validated = true;
  }
  logger_.write_row({.phase = host::kValidationPhase,
                     .step = state_.step,
                     .epoch = state_.epoch_number(),
                     .samples = evaluation->samples,
                     .values = evaluation->logged_values(),
                     .is_best = scores_.is_best(state_.step)});
  components_.fire(Event::kScored);
  write_summary(requests_.interrupted() ? "interrupted" : "running");
  return evaluation;
}

void Session::save() {
  wait_for_step();
  CheckpointWriter& writer = writer_.value();
  writer.wait();
  components_.fire(Event::kCheckpoint);
  components_.models.check_weights(rank_->log);
  writer.save({.state = state_,
               .world_size = rank_->group.size(),
               .runtime = rank_->runtime.to_string(),
               .dataset_size = components_.training.value().dataset_size,
               .fingerprints = fingerprints_,
               .scored_weights = components_.scored_weights(),
               .best = scores_.best(),
               .scores = scores_.scores(),
               .unlogged = logger_.training_sums().merged(rank_->group),
               .log_sizes = logger_.log_sizes(),
               .plugins = rank_->plugins,
               .files = {}});
  saved_step_ = state_.step;
}

void Session::wait_for_save() {
  writer_.value().wait();
  rank_->group.barrier();
}

void Session::flush() {
  logger_.log_training(runner_.loss_names());
  if (writer_) {
    save();
  }
}

void Session::finish() {
  batches_.reset();
  if (writer_) {
    writer_->wait();
    check_skipped_files(components_.training.value());
  }
  components_.fire(Event::kEnd);
  components_.channels_last.check(rank_->group);
}

Progress Session::progress() const {
  if (!has_started_) {
    throw std::logic_error("the progress is not known before the run starts; ask in Event::kStart");
  }
  return schedule_.progress(state_);
}

}  // namespace trainer::core
