#include "core/plugin/load.h"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <boost/hash2/sha2.hpp>
#include <map>

#include "core/base/error.h"
#include "core/config/settings.h"

namespace trainer::core {
namespace {

using EntryPoint = void(Registry&);

std::string sha256_of(const fs::path& file) {
  const MappedFile mapped(file);
  boost::hash2::sha2_256 hash;
  hash.update(mapped.bytes().data(), mapped.bytes().size());
  return to_string(hash.result());
}

bool has_inner_section(const detail::Field& field) {
  return std::ranges::any_of(field.children, [](const detail::Field& child) {
    return child.section || has_inner_section(child);
  });
}

}  // namespace

void check_sections(const detail::Definition& definition) {
  for (const detail::Field& field : definition.args.children) {
    if (has_inner_section(field)) {
      fail("{} declares a section inside a nested table; declare it in the outermost options",
           definition.path);
    }
    if (field.section && (field.name.empty() || is_core_table(field.name))) {
      fail("{} declares the section [{}], which belongs to the core; give it another name",
           definition.path, field.name);
    }
  }
}

void* load_symbol(const fs::path& file, const std::string& name) {
  namespace dll = boost::dll;
  // Binding now turns a missing symbol into a refusal, not a crash in some later epoch. Never
  // unloading keeps alive what the plugin has registered with LibTorch.
  const auto mode = static_cast<dll::load_mode::type>(  // NOLINT(*EnumCastOutOfRange): flags
      static_cast<int>(dll::load_mode::rtld_now | dll::load_mode::rtld_local) | RTLD_NODELETE);
  dll::fs::error_code problem;
  const dll::shared_library library(file, mode, problem);
  if (problem) {
    const char* reason = ::dlerror();
    const std::string text = reason == nullptr ? problem.message() : reason;
    const bool lacks_library = text.find("cannot open shared object") != std::string::npos;
    fail("it cannot be loaded: {}{}", text,
         lacks_library ? "; a library that it needs can lie beside it" : "");
  }
  if (!library.has(name)) {
    fail("it does not export {}; link it with trainer_add_plugin()", name);
  }
  return &library.get<char>(name);
}

detail::Definitions load_library(Library& library) {
  library.sha256 = sha256_of(library.file);
  auto* entry_point = reinterpret_cast<EntryPoint*>(load_symbol(library.file, kEntryPoint));
  // The stamp, the hash and the code must all be of one file.
  if (inode_of(library.file) != library.inode) {
    fail("it was replaced while it was being loaded; try again");
  }
  // A library stays loaded, so its entry point must run only once, however many Catalogs ask.
  static std::map<EntryPoint*, detail::Definitions> registered;
  if (const auto found = registered.find(entry_point); found != registered.end()) {
    return found->second;
  }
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
    check_sections(definition);
    const std::string module = definition.path.substr(0, definition.path.rfind('.'));
    if (!library.serves(module)) {
      fail("it registers {}, but its TRAINER_PLUGIN does not list the module \"{}\"",
           definition.path, module);
    }
  }
  return registered[entry_point] = std::move(definitions);
}

}  // namespace trainer::core
