#include "core/checkpoint/checkpoint.h"

#include <fcntl.h>

#include "core/checkpoint/safetensors.h"

namespace trainer::core {
namespace {

/// `produce` is given a function that takes the file's bytes.
template <class Produce>
File write_file(const fs::path& path, Checksum& checksum, RankMonitor& monitor,
                const Produce& produce) {
  create_folder(path.parent_path());
  File file(path, O_WRONLY | O_CREAT | O_EXCL);
  produce([&](std::string_view bytes) {
    // Small enough to be still in the cache when it is written.
    constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;
    for (std::size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      checksum.add(bytes.substr(at, kPieceBytes));
      file.write(bytes.substr(at, kPieceBytes));
      monitor.report_progress();
    }
  });
  return file;
}

}  // namespace

std::string state_file(std::string name, int rank) {
  std::erase_if(name, [](char letter) { return letter == '"' || letter == '/'; });
  return rank == 0 ? fmt::format("state/{}.safetensors", name)
                   : fmt::format("state/rank{}/{}.safetensors", rank, name);
}

void write_tensor_files(Snapshot& snapshot, const fs::path& folder, RankMonitor& monitor) {
  for (const auto& entry : std::exchange(snapshot.tensor_files, {})) {
    const host::Metadata metadata =
        entry.first == kWeightsFile ? snapshot.metadata : host::Metadata{};
    snapshot.written.push_back(
        write_file(folder / entry.first, snapshot.manifest.files[entry.first], monitor,
                   [&](const auto& write) { write_safetensors(entry.second, write, metadata); }));
  }
}

void write_checkpoint(Snapshot& snapshot, const fs::path& folder, RankMonitor& monitor) {
  write_tensor_files(snapshot, folder, monitor);
  for (File& file : std::exchange(snapshot.written, {})) {
    file.sync();
    monitor.report_progress();
  }
  const auto write_text = [&](const std::string& name, Checksum& checksum, std::string_view text) {
    write_file(folder / name, checksum, monitor, [&](const auto& write) { write(text); }).sync();
  };
  for (const auto& [name, text] : snapshot.plain_files) {
    write_text(name, snapshot.manifest.files[name], text);
  }
  Checksum unused;
  write_text(kManifestFile, unused, to_text(snapshot.manifest));
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) {
      sync_folder(entry.path());
    }
  }
  sync_folder(folder);
}

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  try {
    manifest_ = parse_manifest(read_file(folder_ / kManifestFile, kMaxManifestBytes));
  } catch (const NewerFormat& error) {
    throw NewerFormat(
        fmt::format("cannot read the checkpoint {}: {}", folder_.string(), error.what()));
  } catch (const Error& error) {
    fail("the checkpoint {} is damaged: {}", folder_.string(), error.what());
  }
}

template <class Use>
auto Checkpoint::read(const std::string& file, const Use& use) const {
  try {
    const bool is_frozen = manifest_.frozen_files.contains(file);
    if (!has(file) && !is_frozen) {
      fail("its manifest does not list {}", file);
    }
    fs::path path = folder_ / file;
    if (is_frozen && !fs::exists(path)) {
      path = folder_ / ".." / file;
      if (!fs::exists(path)) {
        fail("its frozen weights are missing; copy {} into it from its run's checkpoints folder",
             file);
      }
    }
    const MappedFile mapped(path);
    if (Checksum::of(mapped.bytes()) !=
        (is_frozen ? manifest_.frozen_files : manifest_.files).at(file)) {
      fail("{} does not match its checksum", file);
    }
    return use(mapped.bytes());
  } catch (const Error& error) {
    fail("the checkpoint {} is damaged: {}", folder_.string(), error.what());
  }
}

void Checkpoint::verify() const {
  for (const auto* files : {&manifest_.files, &manifest_.frozen_files}) {
    for (const auto& entry : *files) {
      read(entry.first, [](std::string_view /*bytes*/) {});
    }
  }
}

TensorMap Checkpoint::tensors(const std::string& file) const {
  TensorMap tensors = read(file, parse_safetensors);
  if (file == kWeightsFile) {
    for (const auto& entry : manifest_.frozen_files) {
      tensors.merge(read(entry.first, parse_safetensors));
    }
  }
  return tensors;
}

DataInfo Checkpoint::data_info() const {
  return read(kWeightsFile,
              [](std::string_view bytes) { return data_info_in(safetensors_format(), bytes); });
}

std::string Checkpoint::text(const std::string& file) const {
  return read(file, [](std::string_view bytes) { return std::string(bytes); });
}

}  // namespace trainer::core
