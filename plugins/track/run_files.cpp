#include "run_files.h"

#include <fcntl.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

namespace track {
namespace {

void flatten(const toml::table& table, const std::string& prefix,
             std::map<std::string, std::string>& settings) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (const toml::table* inner = node.as_table()) {
      flatten(*inner, name + ".", settings);
    } else if (const auto* text = node.as_string()) {
      settings[name] = text->get();
    } else {
      // By way of JSON, which writes 0.1 where toml++ writes 0.10000000000000001.
      std::ostringstream written;
      written << toml::json_formatter(node);
      const auto json = nlohmann::json::parse(written.str(), nullptr, false);
      settings[name] = json.is_discarded() ? written.str() : json.dump();
    }
  }
}

std::string text_in_file(const fs::path& file, const char* key) {
  const auto all = nlohmann::json::parse(std::ifstream(file), nullptr, false);
  return all.contains(key) && all[key].is_string() ? all[key].get<std::string>() : "";
}

}  // namespace

std::map<std::string, std::string> read_settings(const fs::path& run) {
  std::map<std::string, std::string> settings;
  flatten(toml::parse_file((run / "config.toml").string()), "", settings);
  return settings;
}

std::string read_status(const fs::path& run) {
  return text_in_file(run / "summary.json", "status");
}

std::optional<BestWeights> find_best_weights(const fs::path& run) {
  for (const std::string link : {"best", "latest"}) {
    std::error_code missing;
    if (const fs::path folder = fs::canonical(run / "checkpoints" / link, missing); !missing) {
      // Validation may have scored an average of the weights.
      const std::string scored =
          link == "best" ? text_in_file(folder / "manifest.json", "scored_weights") : "";
      return BestWeights{.file = folder / (scored.empty() ? "model.safetensors" : scored),
                         .checkpoint = folder.filename()};
    }
  }
  return std::nullopt;
}

std::string lasting_id(const fs::path& file) {
  std::string id;
  std::ifstream(file) >> id;
  if (!id.empty() && id.find_first_not_of("0123456789abcdef") == std::string::npos) {
    return id;
  }
  std::random_device random;
  id.resize(32);
  std::ranges::generate(id, [&] { return "0123456789abcdef"[random() % 16]; });
  const std::string line = id + "\n";
  // Without the sync, a power cut would make the resumed run a second one on the server.
  const int descriptor =
      ::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_SYNC | O_CLOEXEC, 0666);
  const bool is_written = ::write(descriptor, line.data(), line.size()) == std::ssize(line);
  ::close(descriptor);
  if (!is_written) {
    throw std::runtime_error("cannot write " + file.string());
  }
  return id;
}

}  // namespace track
