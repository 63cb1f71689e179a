#include "core/plugin/load.h"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>

#include "core/base/error.h"

namespace trainer::core {
namespace {

using EntryPoint = void(Registry&);
constexpr const char* kEntryPoint = "trainer_register_plugin";

EntryPoint* open_entry_point(const fs::path& file) {
  namespace dll = boost::dll;
  // Binding now turns a missing symbol into a refusal, not a crash in some later epoch. Never
  // unloading keeps alive what the plugin has registered with LibTorch.
  const auto mode = static_cast<dll::load_mode::type>(  // NOLINT(*EnumCastOutOfRange): flags
      static_cast<int>(dll::load_mode::rtld_now | dll::load_mode::rtld_local) | RTLD_NODELETE);
  dll::fs::error_code problem;
  const dll::shared_library library(file, mode, problem);
  if (problem) {
    const char* reason = ::dlerror();
    fail("it cannot be loaded: {}", reason == nullptr ? problem.message() : reason);
  }
  if (!library.has(kEntryPoint)) {
    fail("it does not export {}; link it with trainer_add_plugin()", kEntryPoint);
  }
  return &library.get<EntryPoint>(kEntryPoint);
}

bool has_inner_section(const detail::Field& field) {
  return std::ranges::any_of(field.children, [](const detail::Field& child) {
    return child.section || has_inner_section(child);
  });
}

}  // namespace

detail::Definitions load_library(const Library& library) {
  EntryPoint* entry_point = open_entry_point(library.file);
  detail::Definitions definitions{.first_module = library.stamp.modules.front(), .all = {}};
  Registry registry(definitions);
  try {
    entry_point(registry);
  } catch (const std::exception& error) {
    const std::string_view reason = error.what();
    fail("it failed to register its components: {}", reason.substr(0, reason.find('\n')));
  } catch (...) {
    fail("it failed to register its components");
  }
  for (const detail::Definition& definition : definitions.all) {
    if (std::ranges::any_of(definition.args.children, has_inner_section)) {
      fail("{} declares a section inside a nested table; declare it in the outermost options",
           definition.path);
    }
    const std::string module = definition.path.substr(0, definition.path.rfind('.'));
    if (std::ranges::count(library.stamp.modules, module) == 0) {
      fail("it registers {}, but its TRAINER_PLUGIN does not list the module \"{}\"",
           definition.path, module);
    }
  }
  return definitions;
}

}  // namespace trainer::core
