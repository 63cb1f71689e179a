// The SDK's opaque objects, each passing its calls on to the host.

#include <ATen/ATen.h>

#include "sdk/host/hosts.h"

namespace trainer {
namespace {

const detail::Value& declared(const detail::Value* config) {
  if (config == nullptr) {
    throw std::logic_error("a Nested argument is missing from its options' describe()");
  }
  return *config;
}

}  // namespace

void Sums::add(std::string_view name, const at::Tensor& total, const at::Tensor& count) {
  host_->add(name, total, count);
}
void Sums::add(std::string_view name, const at::Tensor& total, double count) {
  add(name, total, at::scalar_tensor(count, at::kDouble));
}
void Sums::add(std::string_view name, double total, double count) {
  add(name, at::scalar_tensor(total, at::kDouble), count);
}
void Sums::add_tensor(std::string_view name, const at::Tensor& total) {
  host_->add_tensor(name, total, /*gathers=*/false);
}
void Sums::gather(std::string_view name, const at::Tensor& rows) {
  host_->add_tensor(name, rows, /*gathers=*/true);
}

void Events::on(Event event, std::function<void()> handler) {
  host_->on(event, std::move(handler));
}

Batch ModelRef::operator()(const Batch& batch) const { return host_->forward(batch); }
Model& ModelRef::operator*() const { return host_->model(); }

LossValue LossRef::operator()(const Batch& output, const Batch& batch) const {
  return host_->compute(output, batch);
}
Loss& LossRef::operator*() const { return host_->loss_component(); }

void TrainStep::optimize(const OptimizerRef& optimizer,
                         const std::function<LossValue(const Batch&)>& closure) {
  host_->optimize(*optimizer.host_, closure);
}

const Batch& EvalStep::batch() const { return host_->batch(); }
void EvalStep::add_loss(const LossValue& loss) { host_->add_loss(loss); }
void EvalStep::score(const Batch& output) { host_->score(output); }
Sums EvalStep::sums() { return Sums(host_->sums()); }
void EvalStep::add_sample(std::string_view name, const Scores& scores) {
  host_->add_sample(name, scores);
}

const std::filesystem::path& Prediction::input() const { return host_->input(); }
std::filesystem::path Prediction::output(std::string_view extension) {
  return host_->output(extension);
}
bool Prediction::for_each_batch(const std::function<void(const Batch&)>& use) {
  return host_->for_each_batch(use);
}
void Prediction::add_row(const Row& row) { host_->add_row(row); }

std::int64_t Context::rank() const { return host_->facts().rank; }
std::int64_t Context::world_size() const { return host_->facts().world_size; }
std::uint64_t Context::seed() const { return host_->facts().seed; }
at::Device Context::device() const { return host_->facts().device; }
std::string Context::table() const { return host_->facts().table; }
std::filesystem::path Context::run_folder() const { return host_->run_folder(); }
void Context::info(std::string_view message) const { host_->info(message); }
void Context::warn(std::string_view message) const { host_->warn(message); }

ModelRef Context::model(std::string_view name) const { return ModelRef(host_->model(name)); }
LossRef Context::loss() const { return LossRef(host_->loss()); }
OptimizerRef Context::optimizer(std::string_view name) const {
  return OptimizerRef(host_->optimizer(name));
}
const Dataset* Context::train_dataset() const { return host_->train_dataset(); }
const Dataset* Context::validation_dataset() const { return host_->validation_dataset(); }
const std::vector<std::string>& Context::class_names() const { return host_->class_names(); }
std::optional<std::int64_t> Context::data_size(
    std::string_view name, const std::function<std::int64_t(const Dataset&)>& measure) const {
  return host_->data_size(name, measure);
}
NamedTensors Context::parameters() const { return host_->parameters(); }
NamedTensors Context::weights() const { return host_->weights(); }
NamedTensors Context::read_weights(const std::filesystem::path& source) const {
  return host_->read_weights(source);
}
Component& Context::create_component(const detail::Value* config) const {
  return host_->create(declared(config));
}
std::shared_ptr<Dataset> Context::open(const Nested<Dataset>& nested,
                                       const std::filesystem::path& file) const {
  return host_->open(declared(nested.config_), file);
}

Progress Context::progress() const { return host_->progress(); }
bool Context::has_validation() const { return host_->has_validation(); }
const Scores& Context::scores() const { return host_->scores(); }
std::optional<double> Context::monitored_score() const { return host_->monitored_score(); }
bool Context::higher_is_better() const { return host_->higher_is_better(); }
bool Context::validation_was_scheduled() const { return host_->validation_was_scheduled(); }
bool Context::monitor_changed() const { return host_->monitor_changed(); }
void Context::request_stop(std::string_view reason) const { host_->request_stop(reason); }
void Context::log_scalar(std::string_view name, double value) const {
  host_->log_scalar(name, value);
}
void Context::log_image(std::string_view name, const at::Tensor& image) const {
  host_->log_image(name, image);
}
void Context::log_audio(std::string_view name, const at::Tensor& samples,
                        std::int64_t sample_rate) const {
  host_->log_audio(name, samples, sample_rate);
}

}  // namespace trainer
