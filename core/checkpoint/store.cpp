#include "core/checkpoint/store.h"

#include <unistd.h>

#include <charconv>
#include <ranges>
#include <set>

#include "core/checkpoint/safetensors.h"

namespace trainer::core {
namespace {

constexpr std::string_view kPrefix = "step-";
// Marks a checkpoint while another of the same step takes its name.
constexpr std::string_view kReplaced = ".replaced";
// Holds a checkpoint that is half written or half deleted.
constexpr const char* kScratch = ".part";

std::string name_of(std::int64_t step) { return fmt::format("{}{}", kPrefix, step); }

void set_aside(const fs::path& path, std::string_view reason) {
  fs::path target = fmt::format("{}.{}", path.string(), reason);
  for (int number = 2; fs::exists(target); ++number) {
    target = fmt::format("{}.{}-{}", path.string(), reason, number);
  }
  fs::rename(path, target);
}

void discard(const fs::path& checkpoint) {
  const fs::path scratch = checkpoint.parent_path() / kScratch;
  fs::remove_all(scratch);
  if (fs::exists(checkpoint)) {
    fs::rename(checkpoint, scratch);
    fs::remove_all(scratch);
  }
}

void point(const fs::path& link, const std::string& target) {
  const fs::path draft = link.parent_path() / ".link";
  // A copy of a run may have turned the link into a folder.
  if (fs::is_directory(fs::symlink_status(link))) {
    set_aside(link, "copy");
  }
  fs::remove_all(draft);
  fs::create_directory_symlink(target, draft);
  fs::rename(draft, link);
}

}  // namespace

std::map<std::int64_t, fs::path> CheckpointStore::by_step() const {
  std::map<std::int64_t, fs::path> found;
  if (!fs::exists(folder_)) {
    return found;
  }
  for (const auto& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename().string();
    std::int64_t step = 0;
    if (name.starts_with(kPrefix)) {
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    }
    if (name == name_of(step)) {
      found[step] = entry.path();
    } else if (name == name_of(step) + std::string(kReplaced)) {
      found.try_emplace(step, entry.path());
    }
  }
  return found;
}

std::pair<std::string, Checksum> CheckpointStore::add_frozen(const TensorMap& tensors,
                                                             RankMonitor& monitor) const {
  Checksum checksum;
  write_safetensors(tensors, [&](std::string_view piece) { checksum.add(piece); });
  const fs::path path = folder_ / fmt::format("frozen-{:08x}.safetensors", checksum.crc);
  if (!fs::exists(path) || Checksum::of(MappedFile(path).bytes()) != checksum) {
    create_folder(folder_);
    replace_file(path, [&](File& draft) {
      write_safetensors(tensors, [&](std::string_view piece) {
        draft.write(piece);
        monitor.report_progress();
      });
    });
  }
  return {path.filename(), checksum};
}

std::optional<Checkpoint> CheckpointStore::newest(
    const std::function<void(const std::string&)>& warn) const {
  const auto all = by_step();
  for (const auto& entry : all | std::views::reverse) {
    try {
      Checkpoint checkpoint(entry.second);
      checkpoint.verify();
      return checkpoint;
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      warn(error.what());
    }
  }
  if (!all.empty()) {
    fail(
        "every checkpoint in {} is damaged\nrestore one from a copy, or start anew without -R and "
        "with another -o",
        folder_.string());
  }
  return std::nullopt;
}

void CheckpointStore::rewind_to(const Checkpoint& resumed) const {
  const std::int64_t resumed_step = resumed.manifest().state.step;
  for (const auto& [step, path] : by_step()) {
    const fs::path proper = folder_ / name_of(step);
    if (step > resumed_step) {
      set_aside(path, "damaged");
    } else if (path != proper) {
      fs::rename(path, proper);
    }
    discard(proper.string() + std::string(kReplaced));
  }
  link(resumed.manifest());
}

fs::path CheckpointStore::behind_link(std::string_view link) const {
  const auto all = by_step();
  if (all.empty() || link == "latest") {
    return all.empty() ? fs::path() : all.rbegin()->second;
  }
  const auto best = Checkpoint(all.rbegin()->second).manifest().best;
  return best && all.contains(best->step) ? all.at(best->step) : fs::path();
}

void CheckpointStore::write_draft(const Snapshot& snapshot,
                                  const std::function<void(const fs::path&)>& write) const {
  const fs::path draft = folder_ / kScratch;
  if (snapshot.written.empty()) {
    discard(folder_ / (name_of(snapshot.manifest.state.step) + std::string(kReplaced)));
  }
  try {
    write(draft);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    ::rmdir(folder_.c_str());  // only if it is empty, and never a link
    throw;
  }
}

void CheckpointStore::begin(Snapshot& snapshot, RankMonitor& monitor) const {
  write_draft(snapshot,
              [&](const fs::path& draft) { write_tensor_files(snapshot, draft, monitor); });
}

void CheckpointStore::add(Snapshot snapshot, std::int64_t keep, RankMonitor& monitor) const {
  const fs::path target = folder_ / name_of(snapshot.manifest.state.step);
  const fs::path replaced = target.string() + std::string(kReplaced);
  write_draft(snapshot, [&](const fs::path& draft) { write_checkpoint(snapshot, draft, monitor); });
  if (fs::exists(target)) {
    fs::rename(target, replaced);
  }
  fs::rename(folder_ / kScratch, target);
  sync_folder(folder_);
  sync_folder(fs::absolute(folder_).parent_path());
  link(snapshot.manifest);
  discard(replaced);
  prune(keep);
}

void CheckpointStore::link(const Manifest& manifest) const {
  point(folder_ / "latest", name_of(manifest.state.step));
  if (manifest.best && fs::exists(folder_ / name_of(manifest.best->step))) {
    point(folder_ / "best", name_of(manifest.best->step));
  } else if (fs::is_symlink(folder_ / "best")) {
    fs::remove(folder_ / "best");
  }
  sync_folder(folder_);
}

void CheckpointStore::prune(std::int64_t keep) const {
  const auto all = by_step();
  // A run can fall back to any of the last checkpoints, and then needs the one that was the best
  // at that time.
  std::set<std::int64_t> kept;
  for (const auto& [step, path] : all | std::views::reverse | std::views::take(keep)) {
    kept.insert(step);
    try {
      if (const auto best = Checkpoint(path).manifest().best) {
        kept.insert(best->step);
      }
    } catch (const Error&) {
      return;  // With a damaged one among the last, the older ones are still needed.
    }
  }
  for (const auto& [step, path] : all) {
    if (!kept.contains(step)) {
      discard(path);
    }
  }
}

}  // namespace trainer::core
