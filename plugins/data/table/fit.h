#pragma once

#include <functional>

#include "encoding.h"
#include "table_options.h"

namespace data {

/// Calls `work` with each number below `count`, on all of the rank's threads. Of several errors,
/// that of the lowest number is thrown.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

/// The targets of the options, each as text or as numbers.
std::vector<ColumnEncoding> choose_targets(const TableFile& file, const TableOptions& options);

/// The columns, without any statistics yet. It adds to `warnings` what a user should know.
Encoding choose_columns(const TableFile& file, const TableOptions& options,
                        std::vector<std::string>& warnings);

/// The columns that this file would have as features, and that `encoding` lacks.
std::vector<std::string> unused_features(const TableFile& file, const TableOptions& options,
                                         const Encoding& encoding);

/// Adds the statistics of these rows. Classes are taken from the whole file, since a rare one may
/// be only among the rows that are held out.
void fit_rows(const TableFile& file, const TableOptions& options, std::span<const int64_t> rows,
              Encoding& encoding);

}  // namespace data
