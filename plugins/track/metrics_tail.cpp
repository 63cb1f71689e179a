#include "metrics_tail.h"

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

namespace track {

std::vector<Metric> MetricsTail::read(const std::filesystem::path& file, std::size_t enough) {
  std::vector<Metric> metrics;
  std::ifstream input(file, std::ios::binary);
  input.seekg(offset_);
  for (std::string text; metrics.size() < enough && std::getline(input, text) && !input.eof();) {
    offset_ += std::ssize(text) + 1;
    nlohmann::json line = nlohmann::json::parse(text, nullptr, false);
    if (!line.is_object() || !line["phase"].is_string() || !line["step"].is_number()) {
      continue;
    }
    if (const auto rate = line.value("samples_per_second", nlohmann::json());
        rate.is_number() && rate > 0 && line["samples"].is_number()) {
      const double samples = line["samples"];
      seconds_ += (samples - std::exchange(samples_, samples)) / rate.get<double>();
    }
    for (const auto& [name, value] : line.items()) {
      if (name != "step" && name != "samples" && (value.is_number() || value.is_null())) {
        metrics.push_back({.name = line["phase"].get<std::string>() + "/" + name,
                           .value = value.is_null() ? NAN : value.get<double>(),
                           .step = line["step"],
                           .seconds = seconds_});
      }
    }
  }
  return metrics;
}

}  // namespace track
