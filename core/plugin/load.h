#pragma once

#include "core/plugin/search.h"
#include "sdk/host/definition.h"

namespace trainer::core {

constexpr const char* kEntryPoint = "trainer_register_plugin";

/// Loads a library for the rest of the process's life, and returns the address of one of its
/// symbols. Throws an Error with the reason if that fails.
void* load_symbol(const fs::path& file, const std::string& name);

/// Throws if a component declares a table outside its `args` that it cannot have.
void check_sections(const detail::Definition& definition);

/// Hashes a library whose stamp has been accepted, loads it, and runs its entry point. Throws an
/// Error with the reason if any of that fails.
detail::Definitions load_library(Library& library);

}  // namespace trainer::core
