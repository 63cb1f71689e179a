#pragma once

#include <optional>

#include "core/checkpoint/checkpoint.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// The checkpoint that `file` is part of, if there is one.
std::optional<Checkpoint> checkpoint_around(const fs::path& file);

/// Whether this is the list of a model's shards, as transformers writes it.
inline bool is_shard_index(const fs::path& file) { return file.string().ends_with(".index.json"); }

/// The file that a path stands for. For a run folder, that is the weights of its latest checkpoint.
/// For `checkpoints/best`, it is the weights that validation scored, which may be an average.
fs::path weights_file(const fs::path& path);

/// A warning if `path` stands for other weights than those that its checkpoint's scores belong to.
std::optional<std::string> warn_of_unscored_weights(const fs::path& path);

}  // namespace trainer::cli
