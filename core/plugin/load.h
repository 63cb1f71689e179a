#pragma once

#include "core/plugin/search.h"
#include "sdk/host/definition.h"

namespace trainer::core {

/// Loads a library whose stamp has been accepted, for the rest of the process's life, and runs its
/// entry point. Throws an Error with the reason if either fails.
detail::Definitions load_library(const Library& library);

}  // namespace trainer::core
