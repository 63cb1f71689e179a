#include "core/engine/context.h"

namespace trainer::core {

ComponentContext::ComponentContext(Run& run, Assembly& assembly, const Part& part,
                                   std::optional<NamedTensors> own_parameters)
    : run_(&run),
      assembly_(&assembly),
      label_(part.label),
      own_parameters_(std::move(own_parameters)),
      facts_{.rank = run.group.rank(),
             .world_size = run.group.size(),
             .seed = run.seed(),
             .device = run.runtime.device,
             .run_folder = run.task.output.root,
             .table = part.location} {}

void ComponentContext::info(std::string_view message) {
  run_->log.info(fmt::format("{}: {}", label_, message));
}
void ComponentContext::warn(std::string_view message) {
  run_->log.warn(fmt::format("{}: {}", label_, message));
}

NamedTensors ComponentContext::parameters() {
  return own_parameters_ ? *own_parameters_ : assembly_->models.trainable();
}

Component& ComponentContext::create(const Value& config) {
  return *assembly_->create(config, own_parameters_).component;
}

Progress ComponentContext::progress() const {
  if (!assembly_->has_started()) {
    throw std::logic_error("the progress is not known before the run starts; ask in Event::kStart");
  }
  return run_->progress();
}

std::optional<double> ComponentContext::monitored_score() const {
  const auto found = run_->scores.find(run_->monitor());
  return found == run_->scores.end() ? std::nullopt : std::optional(found->second);
}

void ComponentContext::request_stop(std::string_view reason) {
  run_->stop_request = fmt::format("{}: {}", label_, reason);
}

void ComponentContext::log_scalar(std::string_view name, double value) {
  refuse_host_name(name);
  (run_->is_scoring ? run_->scoring : run_->unlogged).add(std::string(name), value, 1);
}

// Rank 0 encodes even when nothing is kept, so that a dry run shows a wrong shape.

void ComponentContext::log_image(std::string_view name, const at::Tensor& image) {
  if (run_->is_scoring) {
    run_->exhibits.add(name, encode_png(image));
  } else if (run_->group.is_main()) {
    const Png png = encode_png(image);
    if (run_->history) {
      run_->history->events().add_image(run_->position.step, name, png);
    }
  }
}

void ComponentContext::log_audio(std::string_view name, const at::Tensor& samples,
                                 std::int64_t rate) {
  if (run_->is_scoring) {
    run_->exhibits.add(name, encode_wav(samples, rate));
  } else if (run_->group.is_main()) {
    const Wav wav = encode_wav(samples, rate);
    if (run_->history) {
      run_->history->events().add_audio(run_->position.step, name, wav);
    }
  }
}

}  // namespace trainer::core
