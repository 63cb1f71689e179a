#include "core/checkpoint/manifest.h"

#include <crc32c/crc32c.h>

#include <filesystem>
#include <limits>

#include "core/base/install.h"
#include "core/base/json.h"

namespace trainer::core {
namespace {

// The last member of the file. It covers every byte before its own name.
constexpr std::string_view kSeal = "\"manifest_crc32c\"";

std::string seal_for(std::string_view body) {
  return fmt::format("{}: {}\n}}\n", kSeal, Checksum::of(body).crc);
}

/// JSON writes a NaN or an infinity as null.
double real(const nlohmann::json& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

std::int64_t count(const nlohmann::json& json) {
  constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 60U;
  if (!json.is_number_unsigned() || json.get<std::uint64_t>() > kMaxCount) {
    fail("its manifest has a count that is out of range");
  }
  return json.get<std::int64_t>();
}

/// A manifest from elsewhere must not make anyone read, or cut, a file outside its run.
std::string inside(const std::string& name) {
  const std::filesystem::path path(name);
  if (name.empty() || path.is_absolute() || std::ranges::count(path, "..") > 0) {
    fail("its manifest names a file outside its folder");
  }
  return name;
}

std::map<std::string, Checksum> read_checksums(const nlohmann::json& json) {
  std::map<std::string, Checksum> files;
  for (const auto& [name, file] : json.items()) {
    files[inside(name)] = {.bytes = count(file.at("bytes")),
                           .crc = static_cast<std::uint32_t>(count(file.at("crc32c")))};
  }
  return files;
}

Manifest read_fields(const nlohmann::json& json) {
  // Release 1.0.0 wrote none of these.
  const auto added = [&](const char* key, const nlohmann::json& absent) {
    return json.value(key, absent);
  };
  Manifest manifest;
  manifest.fingerprints = {.training = added("train_fingerprint", ""),
                           .validation = added("validation_fingerprint", "")};
  manifest.scored_weights = added("scored_weights", "");
  manifest.state = {.step = count(json.at("step")),
                    .epoch = count(json.at("epochs_finished")),
                    .offset = count(json.at("samples_into_epoch")),
                    .samples = count(json.at("samples")),
                    .skipped_steps = count(json.at("skipped_steps")),
                    .skipped_samples = count(added("skipped_samples", 0U)),
                    .skipped_in_epoch = count(added("skipped_in_epoch", 0U)),
                    .validated = json.at("validated"),
                    .stop_reason = json.at("stop_reason")};
  manifest.world_size = count(json.at("world_size"));
  json.at("runtime").get_to(manifest.runtime);
  manifest.dataset_size = count(json.at("dataset_size"));
  if (const auto& best = json.at("best"); !best.is_null()) {
    manifest.best = BestScore{.monitor = best.at("monitor"),
                              .higher_is_better = best.at("higher_is_better"),
                              .score = best.at("score"),
                              .step = count(best.at("step")),
                              .skipped = best.value("skipped", "")};
  }
  for (const auto& [name, score] : json.at("scores").items()) {
    manifest.scores[name] = real(score);
  }
  for (const auto& [name, sum] : json.at("unlogged").items()) {
    manifest.unlogged[name] = {real(sum.at(0)), real(sum.at(1))};
  }
  for (const auto& [name, size] : json.at("log_sizes").items()) {
    manifest.log_sizes[inside(name)] = count(size);
  }
  json.at("plugins").get_to(manifest.plugins.versions);
  json.at("plugin_sha256").get_to(manifest.plugins.hashes);
  manifest.files = read_checksums(json.at("files"));
  manifest.frozen_files = read_checksums(added("frozen_files", nlohmann::json::object()));
  return manifest;
}

}  // namespace

void Checksum::add(std::string_view piece) {
  bytes += std::ssize(piece);
  if (!piece.empty()) {
    crc = crc32c::Extend(crc, reinterpret_cast<const std::uint8_t*>(piece.data()), piece.size());
  }
}

Checksum Checksum::of(std::string_view all) {
  Checksum checksum;
  checksum.add(all);
  return checksum;
}

std::string to_text(const Manifest& manifest) {
  const TrainState& state = manifest.state;
  Json json = {{"format_version", kCheckpointFormat},
               {"trainer_version", trainer_version()},
               {"step", state.step},
               {"epochs_finished", state.epoch},
               {"samples_into_epoch", state.offset},
               {"samples", state.samples},
               {"skipped_steps", state.skipped_steps},
               {"skipped_samples", state.skipped_samples},
               {"skipped_in_epoch", state.skipped_in_epoch},
               {"validated", state.validated},
               {"stop_reason", state.stop_reason},
               {"world_size", manifest.world_size},
               {"runtime", manifest.runtime},
               {"dataset_size", manifest.dataset_size},
               {"train_fingerprint", manifest.fingerprints.training},
               {"validation_fingerprint", manifest.fingerprints.validation},
               {"scored_weights", manifest.scored_weights},
               {"best", nullptr},
               {"scores", manifest.scores},
               {"unlogged", manifest.unlogged},
               {"log_sizes", manifest.log_sizes},
               {"plugins", manifest.plugins.versions},
               {"plugin_sha256", manifest.plugins.hashes},
               {"files", Json::object()}};
  if (manifest.best) {
    json["best"] = {{"monitor", manifest.best->monitor},
                    {"higher_is_better", manifest.best->higher_is_better},
                    {"score", manifest.best->score},
                    {"step", manifest.best->step},
                    {"skipped", manifest.best->skipped}};
  }
  for (const auto& [key, files] :
       {std::pair{"files", &manifest.files}, {"frozen_files", &manifest.frozen_files}}) {
    for (const auto& [name, checksum] : *files) {
      json[key][name] = {{"bytes", checksum.bytes}, {"crc32c", checksum.crc}};
    }
  }
  std::string body = dump(json, 2);
  body.replace(body.rfind('\n'), std::string::npos, ",\n  ");
  return body + seal_for(body);
}

Manifest parse_manifest(std::string_view text) {
  try {
    const nlohmann::json json = parse_object(text);
    if (const std::int64_t format = count(json.at("format_version")); format > kCheckpointFormat) {
      throw NewerFormat(
          fmt::format("it has format version {}, and this trainer reads up to {}; "
                      "use a newer trainer",
                      format, kCheckpointFormat));
    }
    const std::size_t seal = text.rfind(kSeal);
    if (seal == std::string_view::npos || text.substr(seal) != seal_for(text.substr(0, seal))) {
      fail("its manifest does not match its checksum");
    }
    return read_fields(json);
  } catch (const nlohmann::json::exception&) {
    fail("its manifest lacks a field, or has one of the wrong type");
  }
}

}  // namespace trainer::core
