#pragma once

#include <map>
#include <string>

#include "core/base/file.h"
#include "core/base/rank_monitor.h"
#include "core/checkpoint/data_info.h"
#include "core/checkpoint/manifest.h"
#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

constexpr const char* kManifestFile = "manifest.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kConfigFile = "config.toml";
/// The state name of the buffers of ranks other than 0. No table of a config can have this name.
constexpr const char* kBuffersState = "buffers";

/// The file for one component's state. Rank 0 has one for each stateful component. Another rank has
/// one only where its state differs.
std::string state_file(std::string name, int rank);

/// A checkpoint on its way to the disk.
struct Snapshot {
  Manifest manifest;
  std::map<std::string, TensorMap> tensor_files;
  /// It goes into kWeightsFile.
  host::Metadata metadata = {};
  std::map<std::string, std::string> plain_files;
  /// The files that are written, and not yet synced.
  std::vector<File> written = {};
};

/// Writes the snapshot's tensors into a new folder and lets go of them, without waiting for the
/// disk.
void write_tensor_files(Snapshot& snapshot, const fs::path& folder, RankMonitor& monitor);

/// Writes all that is left, with the files' checksums in the manifest, and syncs the folder.
void write_checkpoint(Snapshot& snapshot, const fs::path& folder, RankMonitor& monitor);

/// One checkpoint's folder. Whatever is read from it is checked against its manifest, and every
/// Error names the folder.
class Checkpoint {
 public:
  explicit Checkpoint(fs::path folder);

  const fs::path& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  bool has(const std::string& file) const { return manifest_.files.contains(file); }

  void verify() const;
  /// Those of kWeightsFile are completed with the frozen ones.
  TensorMap tensors(const std::string& file) const;
  std::string text(const std::string& file) const;
  DataInfo data_info() const;

 private:
  template <class Use>
  auto read(const std::string& file, const Use& use) const;

  fs::path folder_;
  Manifest manifest_;
};

}  // namespace trainer::core
