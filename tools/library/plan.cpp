#include "tools/library/plan.h"

#include "core/config/load.h"
#include "core/config/parse.h"
#include "tools/trainer/launch/run_config.h"

namespace trainer {

SessionOptions::SessionOptions() : plan_(std::make_unique<detail::SessionPlan>()) {}
SessionOptions::SessionOptions(SessionOptions&& other) noexcept = default;
SessionOptions& SessionOptions::operator=(SessionOptions&& other) noexcept = default;
SessionOptions::~SessionOptions() = default;

SessionOptions SessionOptions::from_file(const std::filesystem::path& config) {
  SessionOptions options;
  options.plan_->config = config;
  return options;
}

SessionOptions SessionOptions::from_text(std::string_view toml) {
  SessionOptions options;
  options.plan_->source = detail::SessionPlan::Source::kText;
  options.plan_->config = toml;
  return options;
}

SessionOptions SessionOptions::from_run(const std::filesystem::path& run) {
  SessionOptions options = from_file(run);
  options.plan_->source = detail::SessionPlan::Source::kRun;
  return options;
}

SessionOptions& SessionOptions::set(std::string_view assignment) {
  plan_->overrides.emplace_back(assignment);
  return *this;
}

SessionOptions& SessionOptions::add_components(std::string_view module,
                                               std::function<void(Registry&)> add) {
  plan_->modules.emplace_back(module, std::move(add));
  return *this;
}

SessionOptions& SessionOptions::run_folder(const std::filesystem::path& folder) {
  plan_->run_folder = folder;
  return *this;
}

SessionOptions& SessionOptions::resume_if_exists() {
  plan_->resumes = true;
  return *this;
}

SessionOptions& SessionOptions::join_job(std::string_view url) {
  plan_->job = url;
  return *this;
}

SessionOptions& SessionOptions::tune_process() {
  plan_->tunes_process = true;
  return *this;
}

SessionOptions& SessionOptions::on_message(std::function<void(bool, std::string_view)> handler) {
  plan_->on_message = std::move(handler);
  return *this;
}

core::Value detail::SessionPlan::load_config() const {
  if (resumes && run_folder.empty()) {
    core::fail("resume_if_exists() needs a run_folder()");
  }
  if (source == Source::kRun && (!run_folder.empty() || job)) {
    core::fail(
        "a Session from_run() only predicts, so it takes no run_folder() and no join_job(); "
        "to train on, use from_file() with the run's config.toml");
  }
  // That layout needs a kernel replaced, and a way to start again if the model cannot take it.
  std::vector<std::string> all = overrides;
  all.emplace_back("meta.channels_last=false");
  if (!tunes_process) {
    all.emplace_back("meta.cuda_graphs=false");
  }
  core::Value merged;
  if (source == Source::kText) {
    merged = core::load_config("<text>", config, all);
  } else if (source == Source::kFile) {
    merged = core::load_config(config, all);
  } else {
    const std::filesystem::path saved = cli::config_of_run(config, all);
    merged = core::load_config(saved, all);
    merged.find("meta")->set("preloaded_model_path", cli::literal_path(config, "from_run"));
  }
  if (const core::Value* dataset = merged.find("train_dataset");
      dataset == nullptr || detail::is_none(*dataset)) {
    core::merge(merged, core::parse_override(fmt::format("train_dataset.path={}", kOwnBatches)));
  }
  return merged;
}

}  // namespace trainer
