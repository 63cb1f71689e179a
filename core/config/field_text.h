#pragma once

// Words for declared arguments, shared by errors, --describe and --list-plugins.

#include <array>
#include <string>
#include <string_view>

#include "sdk/host/definition.h"

namespace trainer::core {

using detail::Definition;
using detail::Field;
using detail::Type;

inline constexpr std::array kAllKinds = {
    Kind::kModel,     Kind::kLoss,   Kind::kDataset,  Kind::kTrainer, Kind::kOptimizer,
    Kind::kScheduler, Kind::kMetric, Kind::kCallback, Kind::kSampler, Kind::kTransform};

std::string_view to_string(Kind kind);

/// "integer", "list of path", "scheduler".
std::string type_name(const Field& field);

/// "at least 0 and below 1", or nothing if the field has no bounds.
std::string bounds_text(const Field& field);

}  // namespace trainer::core
