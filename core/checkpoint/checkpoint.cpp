#include "core/checkpoint/checkpoint.h"

#include <fcntl.h>

#include "core/checkpoint/safetensors.h"

namespace trainer::core {
namespace {

/// `produce` is given a function that takes the file's bytes.
template <class Produce>
Checksum write_file(const fs::path& path, RankMonitor& monitor, const Produce& produce) {
  create_folder(path.parent_path());
  File file(path, O_WRONLY | O_CREAT | O_EXCL);
  Checksum checksum;
  produce([&](std::string_view piece) {
    file.write(piece);
    checksum.add(piece);
    monitor.report_progress();
  });
  file.sync();
  return checksum;
}

}  // namespace

std::string state_file(std::string name, int rank) {
  std::erase_if(name, [](char letter) { return letter == '"' || letter == '/'; });
  return rank == 0 ? fmt::format("state/{}.safetensors", name)
                   : fmt::format("state/rank{}/{}.safetensors", rank, name);
}

void write_checkpoint(const Snapshot& snapshot, const fs::path& folder, RankMonitor& monitor) {
  Manifest manifest = snapshot.manifest;
  for (const auto& entry : snapshot.tensor_files) {
    manifest.files[entry.first] = write_file(folder / entry.first, monitor, [&](const auto& write) {
      write_safetensors(entry.second, write);
    });
  }
  for (const auto& entry : snapshot.plain_files) {
    manifest.files[entry.first] =
        write_file(folder / entry.first, monitor, [&](const auto& write) { write(entry.second); });
  }
  write_file(folder / kManifestFile, monitor, [&](const auto& write) { write(to_text(manifest)); });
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
    if (!has(file)) {
      fail("its manifest does not list {}", file);
    }
    const MappedFile mapped(folder_ / file);
    if (Checksum::of(mapped.bytes()) != manifest_.files.at(file)) {
      fail("{} does not match its checksum", file);
    }
    return use(mapped.bytes());
  } catch (const Error& error) {
    fail("the checkpoint {} is damaged: {}", folder_.string(), error.what());
  }
}

void Checkpoint::verify() const {
  for (const auto& entry : manifest_.files) {
    read(entry.first, [](std::string_view /*bytes*/) {});
  }
}

TensorMap Checkpoint::tensors(const std::string& file) const {
  return read(file, parse_safetensors);
}

std::string Checkpoint::text(const std::string& file) const {
  return read(file, [](std::string_view bytes) { return std::string(bytes); });
}

}  // namespace trainer::core
