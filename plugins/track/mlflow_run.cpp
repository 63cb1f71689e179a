#include "mlflow_run.h"

#include <c10/util/StringUtil.h>

#include <chrono>

namespace track {
namespace {

// The limits of MLflow's REST API.
constexpr std::size_t kMetricsInBatch = 1000;
constexpr std::size_t kParamsInBatch = 100;
constexpr std::size_t kMaxKey = 250;
constexpr std::size_t kMaxValue = 5000;

constexpr const char* kIdTag = "trainer.id";
constexpr const char* kWeightsTag = "trainer.uploaded_checkpoint";

std::int64_t now_in_ms() {
  using std::chrono::milliseconds;
  return std::chrono::duration_cast<milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

/// MLflow takes few characters, and only names that are tidy paths. A name that has to change gets
/// a hash, which keeps it apart from others.
std::string mlflow_key(const std::string& name) {
  std::string key = name.substr(0, kMaxKey - 10);
  std::uint32_t hash = 0;
  for (const unsigned char letter : name) {
    hash = (hash * 31) + letter;
  }
  const bool is_tidy = fs::path(key).lexically_normal().string() == key && !key.ends_with('/') &&
                       !key.starts_with('.') && !key.starts_with('/');
  const std::string_view allowed = is_tidy ? "_-. /" : "_- ";
  std::ranges::replace_if(
      key,
      [&](unsigned char letter) {
        return std::isalnum(letter) == 0 &&
               allowed.find(static_cast<char>(letter)) == std::string_view::npos;
      },
      '_');
  return key == name ? key : c10::str(key, "-", hash % 1'000'000);
}

Json pair_of(const std::string& key, const std::string& value) {
  std::size_t end = std::min(value.size(), kMaxValue);
  while (end < value.size() && (static_cast<unsigned char>(value[end]) & 0xc0U) == 0x80U) {
    --end;
  }
  return {{"key", mlflow_key(key)}, {"value", value.substr(0, end)}};
}

/// MLflow leaves empty lists and texts out of its answers.
std::map<std::string, std::string> pairs_in(const Json& data, const char* kind) {
  std::map<std::string, std::string> pairs;
  for (const Json& entry : data.value(kind, Json::array())) {
    pairs[entry.at("key")] = entry.value("value", "");
  }
  return pairs;
}

/// Protobuf's JSON allows a 64-bit number to be text.
std::int64_t integer_in(const Json& object, const char* key) {
  const Json value = object.value(key, Json(0));
  return value.is_string() ? std::stoll(value.get<std::string>()) : value.get<std::int64_t>();
}

}  // namespace

void MlflowRun::update() {
  const bool was_connected = std::exchange(is_connected_, false);
  if (!was_connected) {
    connect();
  }
  send_metrics();
  is_connected_ = true;
}

std::string MlflowRun::find_experiment() {
  const auto look_up = [&] {
    return http_
        ->get("mlflow/experiments/get-by-name?experiment_name=" +
              common::escaped(options_.experiment))
        .at("experiment")
        .at("experiment_id");
  };
  try {
    return look_up();
  } catch (const RequestError& error) {
    if (error.code != "RESOURCE_DOES_NOT_EXIST") {
      throw;
    }
  }
  try {
    return http_->post("mlflow/experiments/create", {{"name", options_.experiment}})
        .at("experiment_id");
  } catch (const RequestError& error) {
    // Another run of a sweep was faster.
    if (error.code != "RESOURCE_ALREADY_EXISTS") {
      throw;
    }
    return look_up();
  }
}

/// By a tag, and not by a stored run ID: the answer to `create` may never have arrived.
Json MlflowRun::find_or_create_run() {
  const fs::path folder = fs::weakly_canonical(options_.folder() / "config.toml").parent_path();
  const std::string id = lasting_id(folder / "mlflow.id");
  const std::string experiment = find_experiment();
  const Json found =
      http_
          ->post("mlflow/runs/search", {{"experiment_ids", Json::array({experiment})},
                                        {"filter", c10::str("tags.`", kIdTag, "` = '", id, "'")},
                                        {"max_results", 1}})
          .value("runs", Json::array());
  if (!found.empty()) {
    http_->post("mlflow/runs/update",
                {{"run_id", found[0].at("info").at("run_id")}, {"status", "RUNNING"}});
    return found[0];
  }
  return http_
      ->post("mlflow/runs/create",
             {{"experiment_id", experiment},
              {"run_name", options_.name.empty() ? folder.filename().string() : options_.name},
              {"start_time", now_in_ms()},
              {"tags", Json::array({pair_of(kIdTag, id)})}})
      .at("run");
}

void MlflowRun::connect() {
  const Json run = find_or_create_run();
  const Json& info = run.at("info");
  const Json data = run.value("data", Json::object());
  if (const std::string id = info.at("run_id"); std::exchange(run_id_, id) != id) {
    tail_ = {};
    options_.info(c10::str("the run is at ", http_->url(), "/#/experiments/",
                           info.value("experiment_id", ""), "/runs/", id));
  }
  artifact_uri_ = info.value("artifact_uri", "");
  start_time_ = integer_in(info, "start_time");
  uploaded_checkpoint_ = pairs_in(data, "tags")[kWeightsTag];
  sent_steps_.clear();
  for (const Json& metric : data.value("metrics", Json::array())) {
    sent_steps_[metric.at("key")] = integer_in(metric, "step");
  }
  send_settings(data);
  upload(options_.folder() / "config.toml", "config.toml");
}

void MlflowRun::send_settings(const Json& data) {
  const auto known = pairs_in(data, "params");
  const auto known_tags = pairs_in(data, "tags");
  Json params = Json::array();
  Json tags = Json::array({pair_of("trainer.run_folder", fs::absolute(options_.folder()))});
  for (const auto& [name, value] : read_settings(options_.folder())) {
    const Json param = pair_of(name, value);
    const Json change = pair_of("changed." + name, value);
    if (const auto found = known.find(param["key"]); found == known.end()) {
      params.push_back(param);
    } else if (found->second != param["value"].get<std::string>() ||
               known_tags.contains(change["key"])) {
      // MLflow lets no parameter change, and a resume may well raise the epochs.
      tags.push_back(change);
    }
  }
  for (const auto& [name, value] : options_.tags) {
    tags.push_back(pair_of(name, value));
  }
  log("params", params, kParamsInBatch);
  log("tags", tags, kParamsInBatch);
}

void MlflowRun::send_metrics() {
  for (;;) {
    MetricsTail after = tail_;
    const std::vector<Metric> metrics =
        after.read(options_.folder() / "metrics.jsonl", kMetricsInBatch / 2);
    if (metrics.empty()) {
      return;
    }
    Json entries = Json::array();
    for (const Metric& metric : metrics) {
      // After a crash, the steps since the checkpoint are logged again.
      const auto [sent, is_first] = sent_steps_.try_emplace(mlflow_key(metric.name), metric.step);
      if (is_first || metric.step > sent->second) {
        sent->second = metric.step;
        entries.push_back({{"key", sent->first},
                           {"value", std::isnan(metric.value) ? Json("NaN") : Json(metric.value)},
                           {"step", metric.step},
                           {"timestamp", start_time_ + std::llround(metric.seconds * 1000)}});
      }
    }
    log("metrics", entries, kMetricsInBatch);
    tail_ = after;
  }
}

void MlflowRun::log(const char* kind, const Json& entries, std::size_t batch_size) {
  for (auto first = entries.begin(); first != entries.end();) {
    const auto end =
        first + std::min(static_cast<std::ptrdiff_t>(batch_size), entries.end() - first);
    http_->post("mlflow/runs/log-batch", {{"run_id", run_id_}, {kind, Json(first, end)}});
    first = end;
  }
}

bool MlflowRun::upload(const fs::path& file, const std::string& name) {
  constexpr std::string_view kProxied = "mlflow-artifacts:";
  if (!artifact_uri_.starts_with(kProxied)) {
    warn_once(
        "the config and the weights are not uploaded, since this experiment's artifacts do "
        "not go through the server; that takes `mlflow server --serve-artifacts`");
    return false;
  }
  // The URI may name a host. Credentials go only to the server that they are meant for.
  std::string path = artifact_uri_.substr(kProxied.size());
  path.erase(0, path.starts_with("//") ? path.find('/', 2) : 0);
  try {
    http_->put(c10::str("mlflow-artifacts/artifacts", path, "/", name), file);
    return true;
  } catch (const RequestError& error) {
    // A broken store for artifacts must not hold up the metrics.
    if (error.status == 0 || (error.status >= 502 && error.status <= 504)) {
      throw;
    }
    warn_once(c10::str("the server has refused ", name, ": ", error.what()));
    return false;
  }
}

void MlflowRun::upload_weights() {
  const auto weights = find_best_weights(options_.folder());
  if (weights && weights->checkpoint != uploaded_checkpoint_ &&
      upload(weights->file, "model.safetensors")) {
    log("tags", Json::array({pair_of(kWeightsTag, weights->checkpoint)}), 1);
  }
}

void MlflowRun::end(const std::string& status) {
  http_->post("mlflow/runs/update",
              {{"run_id", run_id_}, {"status", status}, {"end_time", now_in_ms()}});
}

void MlflowRun::warn_once(const std::string& text) {
  if (warnings_.insert(text).second) {
    options_.warn(text);
  }
}

}  // namespace track
