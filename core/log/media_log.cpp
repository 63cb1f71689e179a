#include "core/log/media_log.h"

#include "sdk/host/tensor_bytes.h"

namespace trainer::core {
namespace {

at::Tensor quantized(const at::Tensor& values, double low, double scale, at::ScalarType type) {
  return values.to(at::kFloat).nan_to_num().clamp(low, 1).mul(scale).round().to(type);
}

Json packed(const at::Tensor& tensor, std::int64_t sample_rate = 0) {
  return Json::array({host::bytes_of(tensor.contiguous()), tensor.sizes().vec(), sample_rate});
}

at::Tensor unpacked(const Json& json, at::ScalarType type) {
  return host::tensor_from_bytes(json[0].get_ref<const std::string&>(), type)
      .view(json[1].get<std::vector<std::int64_t>>());
}

}  // namespace

at::Tensor to_image_bytes(const at::Tensor& image) {
  const at::Tensor planes = (image.dim() == 2 ? image.unsqueeze(0) : image).detach().cpu();
  if (planes.dim() != 3 || planes.numel() == 0 || planes.size(0) == 2 || planes.size(0) > 4) {
    throw std::invalid_argument(c10::str(
        "log_image takes [H, W], or [C, H, W] with 1, 3 or 4 channels, not ", image.sizes()));
  }
  return planes.scalar_type() == at::kByte ? planes : quantized(planes, 0, 255, at::kByte);
}

at::Tensor to_audio_samples(const at::Tensor& samples, std::int64_t sample_rate) {
  constexpr std::int64_t kMaxChannels = 32;
  const at::Tensor channels = (samples.dim() == 1 ? samples.unsqueeze(0) : samples).detach().cpu();
  if (channels.dim() != 2 || channels.size(0) < 1 || channels.size(0) > kMaxChannels ||
      sample_rate < 1) {
    throw std::invalid_argument(c10::str("log_audio takes [T] or [C, T] and a positive rate, not ",
                                         samples.sizes(), " and ", sample_rate));
  }
  return quantized(channels, -1, 32767, at::kShort);
}

void MediaLog::add_sample_scores(std::string_view name, const Scores& scores) {
  samples_.emplace_back(name, scores);
}

void MediaLog::add_image(std::string_view name, const at::Tensor& bytes) {
  images_.emplace(name, packed(bytes));
}

void MediaLog::add_audio(std::string_view name, const at::Tensor& samples,
                         std::int64_t sample_rate) {
  sounds_.emplace(name, packed(samples, sample_rate));
}

void MediaLog::publish(const Group& group, const std::vector<host::MetricsSink*>& sinks,
                       std::int64_t step) const {
  MediaLog all;
  for (const Json& rank : group.all_gather(Json::array({samples_, images_, sounds_}))) {
    std::ranges::move(rank[0].get<host::SampleScores>(), std::back_inserter(all.samples_));
    all.images_.merge(rank[1].get<std::map<std::string, Json>>());
    all.sounds_.merge(rank[2].get<std::map<std::string, Json>>());
  }
  std::ranges::stable_sort(all.samples_, {}, &host::SampleScores::value_type::first);
  for (host::MetricsSink* sink : sinks) {
    if (!all.samples_.empty()) {
      sink->add_sample_scores(step, all.samples_);
    }
    for (const auto& [name, image] : all.images_) {
      sink->add_image(step, name, unpacked(image, at::kByte));
    }
    for (const auto& [name, sound] : all.sounds_) {
      sink->add_audio(step, name, unpacked(sound, at::kShort), sound[2]);
    }
  }
}

}  // namespace trainer::core
