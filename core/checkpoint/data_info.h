#pragma once

#include <map>
#include <string>

#include "core/checkpoint/class_names.h"
#include "sdk/host/weights_format.h"

namespace trainer::core {

/// What weights need to know of the data that they were trained on. It is saved in their file.
struct DataInfo {
  /// What the models' outputs stand for, if that is known.
  ClassNames class_names = {};
  /// What the training set's Preprocesses::fit gave.
  std::string preprocessing = {};
  /// The results of Context::data_size.
  std::map<std::string, std::int64_t> sizes = {};
};

/// One entry of JSON for each member that is not empty. Throws if they are too large for a file.
host::Metadata to_metadata(const DataInfo& info);
DataInfo data_info_in(const host::WeightsFormat& format, std::string_view bytes);

}  // namespace trainer::core
