#pragma once

// What a run's datasets say about themselves, and what saved weights say about their data.

#include "core/checkpoint/manifest.h"
#include "core/log/run_folder.h"
#include "core/train/components.h"

namespace trainer::core {

/// The names of the dataset's classes, if it has any.
ClassNames class_names_of(const DataSource& source);

/// Gives the dataset the training set's statistics, or warns that it cannot use them.
void set_preprocessing(const RankContext& rank, Dataset& dataset, const Label& label,
                       const std::string& fitted);

/// Rank 0's statistics of the whole training set, or those that `resume_from` has. A collective.
std::string fit_preprocessing(const RankContext& rank, const DataSource& training,
                              const RunFolder& resume_from);

/// What was saved with the weights of `resume_from`, or else with those of -P. A collective.
DataInfo saved_data_info(const RankContext& rank, const RunFolder& resume_from);

/// Throws if the validation set numbers its classes in another way than the model does.
void check_validation_classes(const RankContext& rank, const Components& components);

/// Warns if the ranks see different data. A collective.
DataFingerprints fingerprints_of(const RankContext& rank, const Components& components);

/// Whether both are known, and differ.
inline bool differ(const std::string& saved, const std::string& current) {
  return !saved.empty() && !current.empty() && saved != current;
}

}  // namespace trainer::core
