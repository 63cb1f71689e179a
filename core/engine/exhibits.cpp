#include "core/engine/exhibits.h"

namespace trainer::core {

void Exhibits::add_sample(std::string_view name, const Scores& scores) {
  Json line = {{"name", name}};
  for (const auto& [key, value] : scores) {
    line.emplace(key, value);
  }
  samples_.push_back(std::move(line));
}

void Exhibits::add(std::string_view name, const Png& image) {
  images_.emplace(std::string(name),
                  Json::array({image.bytes, image.channels, image.height, image.width}));
}

void Exhibits::add(std::string_view name, const Wav& audio) {
  sounds_.emplace(std::string(name),
                  Json::array({audio.bytes, audio.channels, audio.frames, audio.sample_rate}));
}

void Exhibits::publish(const Group& group, std::optional<History>& history,
                       std::int64_t step) const {
  const std::vector<Json> all = group.exchange(Json::array({samples_, images_, sounds_}));
  if (!history) {
    return;
  }
  std::vector<Json> samples;
  std::map<std::string, Json> images;
  std::map<std::string, Json> sounds;
  for (const Json& rank : all) {
    samples.insert(samples.end(), rank[0].begin(), rank[0].end());
    images.merge(rank[1].get<std::map<std::string, Json>>());
    sounds.merge(rank[2].get<std::map<std::string, Json>>());
  }
  if (!samples.empty()) {
    std::ranges::stable_sort(samples, {}, [](const Json& line) -> const std::string& {
      return line["name"].get_ref<const std::string&>();
    });
    history->add_samples(step, samples);
  }
  for (const auto& [name, png] : images) {
    history->events().add_image(
        step, name, {.bytes = png[0], .channels = png[1], .height = png[2], .width = png[3]});
  }
  for (const auto& [name, wav] : sounds) {
    history->events().add_audio(
        step, name, {.bytes = wav[0], .channels = wav[1], .frames = wav[2], .sample_rate = wav[3]});
  }
}

}  // namespace trainer::core
