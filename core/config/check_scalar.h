#pragma once

#include "core/config/field_text.h"
#include "core/config/value.h"

namespace trainer::core {

/// `given` as the bool, number, string or path that `field` declares. The Error that it throws
/// otherwise reads on from the key's name: "must be at least 1, not 0".
Value check_scalar(const Field& field, const Value& given, bool look_for_files);

/// Throws the Error for a value that is not `expected`, such as "a table".
[[noreturn]] void fail_type(const Field& field, std::string_view expected, const Value& given);

}  // namespace trainer::core
