#pragma once

#include <string_view>

namespace trainer::cli {

/// Whether `version` meets every clause of a requirement such as ">=1.2, <2". As in pip, absent
/// numbers are zeros, and "==1.2.*" takes any third. Throws an Error if it is no requirement.
/// After a version's numbers, "+" starts a remark, and any other text marks a release before that
/// number, as in "1.2.0-rc1".
bool satisfies(std::string_view version, std::string_view requirement);

}  // namespace trainer::cli
