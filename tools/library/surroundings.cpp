#include "tools/library/surroundings.h"

#include <iostream>

#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "core/plugin/load.h"
#include "tools/common/process_setup.h"
#include "tools/common/requirements.h"
#include "tools/common/weights/preload.h"
#include "tools/trainer/launch/backend_choice.h"
#include "tools/trainer/launch/config_consistency.h"
#include "tools/trainer/launch/hub_files.h"
#include "tools/trainer/launch/join_ranks.h"

namespace trainer::library {

using core::Log;

Surroundings::Surroundings(const detail::SessionPlan& plan)
    : listener_([this, handler = plan.on_message](Log::Level level, std::string_view text) {
        const bool is_warning = level >= Log::Level::kWarning;
        if (level == Log::Level::kDebug ||
            (level == Log::Level::kSharedWarning && !group_.is_main())) {
          return;
        }
        if (handler) {
          handler(is_warning, text);
        } else if (is_warning) {
          std::cerr << fmt::format("trainer: warning: {}\n", text);
        }
      }),
      log_({}, listener_) {
  check_config(plan);
  const c10::Device device = join(plan);
  claim_folder(plan);
  const core::Catalog& catalog = catalog_.value();
  for (const auto& warnings : {catalog.warnings(), config_.warnings}) {
    std::ranges::for_each(warnings, [&](const std::string& text) { log_.warn_once(text); });
  }
  const core::MetaSettings& meta = config_.settings.meta;
  const std::string cores = cli::cores_id();
  cli::fetch_hub_files(config_, {.group = group_,
                                 .log = log_,
                                 .monitor = core::RankMonitor::none(),
                                 .resume_from = resumes_ ? folder_ : core::RunFolder()});
  const auto sharing = static_cast<int>(std::ranges::count(group_.all_gather_bytes(cores), cores));
  rank_ = std::make_unique<core::RankContext>(core::RankContext{
      .config = config_,
      .find_component = std::bind_front(&Surroundings::find, this),
      .plugins = catalog.builds(),
      .group = group_,
      .log = log_,
      .monitor = core::RankMonitor::none(),
      .runtime = plan.tunes_process ? cli::configure_runtime(meta, device, sharing, log_)
                                    : cli::adopt_runtime(meta, device, log_),
      .weight_files = cli::weight_files()});
}

const detail::Definition& Surroundings::find(const std::string& path, std::optional<Kind> kind) {
  const std::string module = path.substr(0, path.rfind('.') + 1);
  std::vector<std::string> siblings;
  for (const detail::Definition& own : own_components_.all) {
    if (own.path == path && own.kind != kind.value_or(own.kind)) {
      core::fail("{} is of the kind {}, and the kind needed here is {}", path,
                 core::to_string(own.kind), core::to_string(kind.value_or(own.kind)));
    }
    if (own.path == path) {
      return own;
    }
    if (!module.empty() && own.path.starts_with(module)) {
      siblings.push_back(own.path);
    }
  }
  core::Catalog& catalog = catalog_.value();
  if (!siblings.empty() && catalog.provider(module.substr(0, module.size() - 1)) == nullptr) {
    core::fail("this program has registered no \"{}\"{}", path, core::suggest(path, siblings));
  }
  return *catalog.find(path, kind).definition;
}

void Surroundings::check_config(const detail::SessionPlan& plan) {
  for (const auto& [module, add] : plan.modules) {
    own_components_.first_module = module;
    Registry registry(own_components_);
    add(registry);
  }
  std::ranges::for_each(own_components_.all, core::check_sections);
  const core::Value merged = plan.load_config();
  core::Catalog& catalog =
      catalog_.emplace(core::read_meta(merged).plugin_path, "", core::RankMonitor::none());
  if (const auto problems = cli::unmet_requirements(merged, catalog); !problems.empty()) {
    throw core::Error(problems);
  }
  const std::vector<std::string> datasets = {"train_dataset", "validation_dataset"};
  config_ = core::resolve_config(
      merged, std::bind_front(&Surroundings::find, this),
      plan.source == detail::SessionPlan::Source::kRun ? datasets : std::vector<std::string>{});
}

c10::Device Surroundings::join(const detail::SessionPlan& plan) {
  const int gpus = cli::visible_gpus(config_.settings.meta);
  cli::PlacementFlags flags;
  flags.dist_url = plan.job.value_or("");
  flags.one_rank_by_default = true;
  const cli::Placement placement =
      plan.job ? cli::place(flags, gpus, core::environment_variable) : cli::Placement{};
  if (placement.ranks > 1) {
    core::fail(
        "the job expects this process to start {} ranks, and a Session is one\nstart the "
        "program with torchrun --no-python",
        placement.ranks);
  }
  std::optional<c10::Device> gpu;
  if (gpus > 0) {
    gpu = {core::device_plugin().type(),
           static_cast<c10::DeviceIndex>(cli::choose_gpu({}, gpus, placement.first_local_rank))};
  }
  if (placement.world_size == 1) {
    return gpu.value_or(c10::kCPU);
  }
  // MPI belongs to the program, which may well have started it.
  if (cli::starts_mpi(placement, "")) {
    core::fail(
        "mpirun has started ranks on several hosts, and has not said where rank 0 is\ngive "
        "join_job() a URL, such as file:///a/shared/file, or use mpirun -x MASTER_ADDR=HOST");
  }
  const cli::BackendChoice backend = cli::choose_backend(flags, placement, gpus);
  const core::GroupOptions member{.rank = placement.first_rank,
                                  .world_size = placement.world_size,
                                  .backend = backend.name,
                                  .gpu = gpu};
  cli::Rendezvous& rendezvous =
      rendezvous_.emplace(placement.rendezvous, placement.has_rank_zero(), plan.resumes);
  std::string obstacle;
  group_ = core::Group(member, [&] {
    core::SharedStore shared = cli::join_ranks(member, rendezvous);
    obstacle = cli::obstacle_to_backend(member, *shared.store);
    shared.only_gloo = !obstacle.empty();
    return shared;
  });
  if (!obstacle.empty() || !backend.warning.empty()) {
    log_.warn_once(obstacle.empty() ? backend.warning : "using Gloo, which is slower: " + obstacle);
  }
  cli::check_same_config(config_, group_, log_);
  cli::check_same_plugins(catalog_.value().builds(), group_, log_);
  return gpu.value_or(c10::kCPU);
}

void Surroundings::claim_folder(const detail::SessionPlan& plan) {
  using Intent = cli::RunClaim::Intent;
  if (!plan.run_folder.empty()) {
    // The program may change its working directory.
    folder_ = core::RunFolder(std::filesystem::absolute(plan.run_folder));
  }
  std::string problem;
  if (folder_.exists() && group_.is_main()) {
    try {
      if (!plan.resumes && core::has_content(folder_.checkpoints())) {
        core::fail(
            "{} already holds a run\ncall resume_if_exists(), or choose another run_folder()",
            folder_.root().string());
      }
      claim_.emplace(folder_, cli::RunClaim::Options{.intent = plan.resumes ? Intent::kStartOrResume
                                                                            : Intent::kStart});
      resumes_ = plan.resumes && (core::has_content(folder_.checkpoints()) ||
                                  std::filesystem::exists(folder_.saved_marker()));
    } catch (const std::exception& error) {
      problem = error.what();
    }
  }
  const core::Json first = group_.all_gather({problem, resumes_}).front();
  if (const std::string refusal = first[0]; !refusal.empty()) {
    throw core::Error(refusal);
  }
  resumes_ = first[1];
  log_ = Log(folder_.log(group_.rank()), listener_);
}

}  // namespace trainer::library
