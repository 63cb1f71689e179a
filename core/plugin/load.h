#pragma once

#include "core/plugin/search.h"
#include "sdk/host/definition.h"

namespace trainer::core {

constexpr const char* kEntryPoint = "trainer_register_plugin";

/// Hashes a library whose stamp has been accepted, loads it for the rest of the process's life, and
/// runs its entry point. Throws an Error with the reason if any of that fails.
detail::Definitions load_library(Library& library);

}  // namespace trainer::core
