#pragma once

#include "core/plugin/catalog.h"
#include "core/train/rank_context.h"
#include "tools/common/run_claim.h"
#include "tools/library/plan.h"
#include "tools/trainer/launch/placement.h"

namespace trainer::library {

/// All that a core::Session needs around it, set up inside someone else's process.
class Surroundings {
 public:
  explicit Surroundings(const detail::SessionPlan& plan);
  Surroundings(const Surroundings&) = delete;
  Surroundings& operator=(const Surroundings&) = delete;

  const core::RankContext& rank() const { return *rank_; }
  const core::RunFolder& folder() const { return folder_; }
  void release_folder() { claim_.reset(); }
  bool resumes() const { return resumes_; }

 private:
  const detail::Definition& find(const std::string& path, std::optional<Kind> kind);
  void check_config(const detail::SessionPlan& plan);
  /// Returns this rank's device.
  c10::Device join(const detail::SessionPlan& plan);
  void claim_folder(const detail::SessionPlan& plan);

  core::Log::Listener listener_;
  core::Log log_;
  detail::Definitions own_components_;
  std::optional<core::Catalog> catalog_;
  core::Config config_;
  std::optional<cli::Rendezvous> rendezvous_;
  core::Group group_;
  core::RunFolder folder_;
  std::optional<cli::RunClaim> claim_;
  bool resumes_ = false;
  std::unique_ptr<core::RankContext> rank_;
};

}  // namespace trainer::library
