#include "core/train/component_context.h"

namespace trainer::core {
namespace {

const Dataset* dataset_of(const std::optional<DataSource>& source) {
  return source ? source->dataset : nullptr;
}

}  // namespace

ComponentContext::ComponentContext(const ContextServices& services, Components& components,
                                   const ComponentInstance& instance,
                                   std::optional<NamedTensors> own_parameters,
                                   CreateNested create_nested)
    : services_(&services),
      components_(&components),
      label_(instance.label.text),
      own_parameters_(std::move(own_parameters)),
      create_nested_(std::move(create_nested)),
      facts_{.rank = services.rank.group.rank(),
             .world_size = services.rank.group.size(),
             .seed = services.rank.seed(),
             .device = services.rank.runtime.device,
             .table = instance.table} {}

const Dataset* ComponentContext::train_dataset() const { return dataset_of(all().training); }
const Dataset* ComponentContext::validation_dataset() const { return dataset_of(all().validation); }

std::optional<std::int64_t> ComponentContext::data_size(
    std::string_view name, const std::function<std::int64_t(const Dataset&)>& measure) {
  auto& sizes = all().data_info.sizes;
  const std::string key = c10::str(facts_.table, ".", name);
  if (!sizes.contains(key)) {
    const Dataset* dataset = all().training ? train_dataset() : validation_dataset();
    if (dataset == nullptr) {
      return std::nullopt;
    }
    sizes.emplace(key, measure(*dataset));
  }
  return sizes.at(key);
}

NamedTensors ComponentContext::parameters() {
  return own_parameters_ ? *own_parameters_ : all().models.trainable();
}

NamedTensors ComponentContext::read_weights(const fs::path& source) {
  return services_->rank.weight_files.tensors(source);
}

Progress ComponentContext::progress() const {
  all().note_context_call("progress");
  return services_->progress();
}

bool ComponentContext::has_validation() const {
  return services_->rank.settings().validation_dataset.has_value();
}

void ComponentContext::request_stop(std::string_view reason) {
  services_->requests.request_stop(labelled(reason));
}

void ComponentContext::log_scalar(std::string_view name, double value) {
  all().note_context_call("log_scalar");
  services_->logger.log_scalar(name, value);
}

void ComponentContext::log_image(std::string_view name, const at::Tensor& image) {
  all().note_context_call("log_image");
  services_->logger.log_image(name, image);
}

void ComponentContext::log_audio(std::string_view name, const at::Tensor& samples,
                                 std::int64_t rate) {
  all().note_context_call("log_audio");
  services_->logger.log_audio(name, samples, rate);
}

}  // namespace trainer::core
