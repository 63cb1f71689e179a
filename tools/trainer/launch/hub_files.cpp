#include "tools/trainer/launch/hub_files.h"

#include "core/base/error.h"
#include "core/config/hub_name.h"
#include "core/config/load.h"
#include "core/config/parse.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::cli {
namespace {

struct HubValue {
  Value* value;
  std::string key;
  /// What the resumed run has recorded in its place.
  std::string recorded;
};

void find_hub_values(Value& value, const Value* saved, const std::string& key,
                     std::vector<HubValue>& found) {
  if (value.hub_files) {
    found.push_back({.value = &value, .key = key, .recorded = saved == nullptr ? "" : saved->text});
  }
  for (std::size_t index = 0; Value& item : value.items) {
    const Value* own = saved == nullptr ? nullptr : saved->find(item.key);
    if (!value.is_table() && saved != nullptr && index < saved->items.size()) {
      own = &saved->items[index];
    }
    ++index;
    find_hub_values(item, own, value.is_table() ? join_path(key, item.key) : key, found);
  }
}

Value saved_config(const RunFolder& run) {
  try {
    return run.exists() ? parse_toml(read_file(run.config(), kMaxConfigBytes), run.config())
                        : Value();
  } catch (const Error&) {
    return {};  // The checkpoint has its own copy, and refuses another commit.
  }
}

// "model.safetensors [=====     ] 134/269 MB"
std::string download_bar(const std::string& file, std::int64_t bytes, std::int64_t total) {
  constexpr std::int64_t kWidth = 10;
  const auto filled = static_cast<std::size_t>(kWidth * bytes / std::max({total, bytes, kWidth}));
  return fmt::format("{} [{:<{}}] {:.0f}/{:.0f} MB", file, std::string(filled, '='), kWidth,
                     static_cast<double>(bytes) / 1e6, static_cast<double>(total) / 1e6);
}

fs::path fetch_files(const host::HubName& name, const Value& value, const std::string& key,
                     const host::HubListener& listener) {
  try {
    return runtime_plugin<host::HubPlugin>("hugging_face")
        .fetch(name, value.hub_files.value(), listener);
  } catch (const std::exception& error) {
    fail("{}: {} is no file or folder here, and cannot be had from the hub: {}", key,
         name.repository, error.what());
  }
}

fs::path fetch_one(const HubValue& place, const host::HubName& name, const HubFetch& fetch) {
  std::string latest;
  std::string bar;
  const host::HubListener listener{
      .on_progress =
          [&](const std::string& file, std::int64_t bytes, std::int64_t total) {
            if (std::exchange(latest, file) != file) {
              fetch.log.info(fmt::format("downloading {} of {}", file, name.repository));
            }
            if (std::string now = download_bar(file, bytes, total); now != bar) {
              fetch.set_status(bar = std::move(now));
            }
          },
      .on_warning = [&](const std::string& message) { fetch.log.warn(message); }};
  try {
    fs::path folder = fetch_files(name, *place.value, place.key, listener);
    fetch.set_status("");
    return folder;
  } catch (const Error&) {
    fetch.set_status("");
    throw;
  }
}

}  // namespace

std::string hub_commit(const Value& value, const std::string& key) {
  const host::HubListener quiet{
      .on_progress = [](const std::string& /*file*/, std::int64_t /*bytes*/,
                        std::int64_t /*total*/) {},
      .on_warning = [](const std::string& /*message*/) {}};
  return fetch_files(parse_hub_name(value.text).value(), value, key, quiet).filename();
}

void fetch_hub_files(Config& config, const HubFetch& fetch) {
  Value resolved = *config.resolved;
  const Value saved = fetch.group.is_main() ? saved_config(fetch.resume_from) : Value();
  std::vector<HubValue> places;
  find_hub_values(resolved, &saved, "", places);
  if (places.empty()) {
    return;
  }
  fetch.monitor.set_phase(RankMonitor::Phase::kPreparingData, true);
  for (const HubValue& place : places) {
    host::HubName name = parse_hub_name(place.value->text).value();
    if (name.revision.empty() && place.recorded.starts_with(to_string(name) + "@")) {
      name = parse_hub_name(place.recorded).value();
    }
    fs::path folder = fetch.group.is_main() ? fetch_one(place, name, fetch) : fs::path();
    name.revision = fetch.group.all_gather_bytes(folder.filename()).front();
    if (!fetch.group.is_main()) {
      folder = fetch_one(place, name, fetch);
    }
    place.value->text = to_string(name);
    place.value->hub_folder = folder;
    fetch.log.info(fmt::format("{} is {}", place.key, place.value->text));
  }
  fetch.group.barrier();
  fetch.monitor.set_phase(RankMonitor::Phase::kPreparingData, false);
  config.resolved = std::make_shared<const Value>(std::move(resolved));
  config.settings = read_settings(*config.resolved);
}

}  // namespace trainer::cli
