#pragma once

// What a run's datasets say about themselves, and what saved weights say about their data.

#include "core/checkpoint/manifest.h"
#include "core/log/run_folder.h"
#include "core/train/components.h"

namespace trainer::core {

/// The names of the dataset's classes, if it has any.
ClassNames class_names_of(const DataSource& source);

/// The names that were saved with the weights of `resume_from`, or else with those of -P. A
/// collective.
ClassNames saved_class_names(const RankContext& rank, const RunFolder& resume_from);

/// Throws if the validation set numbers its classes in another way than the model does.
void check_validation_classes(const RankContext& rank, const Components& components);

/// Warns if the ranks see different data. A collective.
DataFingerprints fingerprints_of(const RankContext& rank, const Components& components);

/// Whether both are known, and differ.
inline bool differ(const std::string& saved, const std::string& current) {
  return !saved.empty() && !current.empty() && saved != current;
}

}  // namespace trainer::core
