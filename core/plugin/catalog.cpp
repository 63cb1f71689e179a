#include "core/plugin/catalog.h"

#include <fmt/ranges.h>
#include <trainer/detail/stamp.h>

#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/plugin/load.h"

namespace trainer::core {
namespace {

std::string module_of(const std::string& path) {
  const std::size_t dot = path.rfind('.');
  return dot == std::string::npos ? "" : path.substr(0, dot);
}

/// A file without a readable stamp can only be guessed at by its name.
bool was_meant_for(const Library& library, const std::string& module) {
  return library.serves(module) || library.file.stem() == module ||
         library.file.stem() == "lib" + module;
}

}  // namespace

Stamp host_stamp() { return parse_stamp(TRAINER_DETAIL_BUILD_FACTS); }

Catalog::Catalog(const std::vector<fs::path>& requested, const fs::path& first,
                 RankMonitor& monitor)
    : monitor_(&monitor),
      requested_(requested),
      first_(first),
      folders_(plugin_folders(requested)),
      libraries_(find_libraries(first, folders_, host_stamp())) {}

void Catalog::refuse(const fs::path& file, const std::string& reason) {
  for (Library& library : libraries_) {
    if (library.file == file) {
      library.refusal = reason;
    }
  }
}

bool Catalog::load(Library& library) {
  if (library.refusal.empty() && !loaded_.contains(&library)) {
    const Label label{.text = library.file, .monitor = monitor_};
    const Activity activity(label);
    try {
      loaded_[&library] = load_library(library);
    } catch (const Error& error) {
      library.refusal = error.what();
    }
  }
  return library.refusal.empty();
}

const Library* Catalog::provider(const std::string& module) {
  const auto usable = [&](const Library& library) {
    return library.refusal.empty() && library.serves(module);
  };
  for (Library& library : libraries_) {
    if (!usable(library)) {
      continue;
    }
    for (const Library& rival : libraries_) {
      if (&rival != &library && library.file != first_ && usable(rival) &&
          rival.file.parent_path() == library.file.parent_path()) {
        fail("{} and {} both provide the module \"{}\"; keep one of them in that folder",
             library.file.string(), rival.file.filename().string(), module);
      }
    }
    if (load(library)) {
      return &library;
    }
  }
  return nullptr;
}

const std::list<Definition>& Catalog::components_of_first() {
  Library& library = libraries_.front();
  if (!load(library)) {
    fail("{} is refused: {}", library.file.string(), library.refusal);
  }
  return loaded_.at(&library).all;
}

Catalog::Entry Catalog::find(const std::string& path, std::optional<Kind> kind) {
  if (const Library* library = provider(module_of(path))) {
    for (const Definition& definition : loaded_.at(library).all) {
      if (definition.path != path) {
        continue;
      }
      if (kind && definition.kind != *kind) {
        fail("{} is of the kind {}, and the kind needed here is {}\nsee: trainer --list-plugins",
             path, to_string(definition.kind), to_string(*kind));
      }
      return {.definition = &definition, .library = library};
    }
  }
  fail_unknown(path, kind);
}

void Catalog::fail_unknown(const std::string& path, std::optional<Kind> kind) {
  const std::string module = module_of(path);
  const bool module_known = provider(module) != nullptr;
  for (const Library& library : libraries_) {
    if (!module_known && !library.refusal.empty() && was_meant_for(library, module)) {
      fail("{} needs {}, which is refused: {}", path, library.file.string(), library.refusal);
    }
  }

  // The run cannot start, so loading more to make a suggestion does it no harm.
  const Listing listing = list();
  std::vector<std::string> paths;
  std::vector<std::string> names;
  for (const Entry& entry : listing.components) {
    if (!kind || entry.definition->kind == *kind) {
      paths.push_back(entry.definition->path);
      names.push_back(paths.back().substr(paths.back().rfind('.') + 1));
    }
  }
  auto near = nearest(path, paths);
  if (const auto name = nearest(path.substr(path.rfind('.') + 1), names); name && !near) {
    near = paths.at(static_cast<std::size_t>(std::ranges::find(names, *name) - names.begin()));
  }
  std::string message =
      fmt::format("there is no {} \"{}\"", kind ? to_string(*kind) : "component", path);
  if (near) {
    message += fmt::format("; did you mean \"{}\"?", *near);
  }
  if (!module_known && !module.empty()) {
    message += "\n" + explain_absence(module);
  }
  fail("{}\nsee: trainer --list-plugins", message);
}

std::string Catalog::explain_absence(const std::string& module) const {
  std::string message = fmt::format(
      "no plugin provides the module \"{}\"; build it, or add its folder with --plugin-path",
      module);
  for (const fs::path& folder : folders_) {
    message += "\nsearched " + describe_folder(folder);
  }
  for (const Library& library : libraries_) {
    if (!library.refusal.empty()) {
      message += fmt::format("\nrefused {}: {}", library.file.string(), library.refusal);
    }
  }
  return message;
}

Catalog::Listing Catalog::list() {
  Listing listing;
  std::set<std::string> modules;
  for (const Library& library : libraries_) {
    modules.insert(library.stamp.modules.begin(), library.stamp.modules.end());
  }
  for (const std::string& module : modules) {
    const Library* winner = nullptr;
    std::string conflict;
    try {
      winner = provider(module);
    } catch (const Error& error) {
      conflict = error.what();
    }
    for (const Library& library : libraries_) {
      if (!library.refusal.empty() || !library.serves(module) || &library == winner) {
        continue;
      }
      if (winner == nullptr) {
        listing.refused.push_back(
            {.file = library.file, .stamp = library.stamp, .refusal = conflict});
      } else {
        listing.shadowed.push_back(
            {.module = module, .library = library.file, .winner = winner->file});
      }
    }
    if (winner == nullptr) {
      continue;
    }
    for (const Definition& definition : loaded_.at(winner).all) {
      if (module_of(definition.path) == module) {
        listing.components.push_back({.definition = &definition, .library = winner});
      }
    }
  }
  std::ranges::copy_if(libraries_, std::back_inserter(listing.refused),
                       [](const Library& library) { return !library.refusal.empty(); });
  return listing;
}

std::vector<const Library*> Catalog::loaded() const {
  std::vector<const Library*> libraries;
  libraries.reserve(loaded_.size());
  for (const auto& entry : loaded_) {
    libraries.push_back(entry.first);
  }
  return libraries;
}

PluginBuilds Catalog::builds() const {
  PluginBuilds builds;
  for (const Library* library : loaded()) {
    // One that is shadowed in its first module is still loaded for its others.
    const auto& modules = library->stamp.modules;
    const auto own = std::ranges::find_if(modules, [&](const std::string& module) {
      return std::none_of(libraries_.data(), library, [&](const Library& earlier) {
        return earlier.refusal.empty() && earlier.serves(module);
      });
    });
    const std::string& name = own == modules.end() ? modules.front() : *own;
    builds.versions[name] = library->stamp.version;
    builds.hashes[name] = library->sha256;
  }
  return builds;
}

std::vector<std::string> Catalog::warnings() const {
  std::vector<std::string> warnings;
  // Only a warning, so that a run's config still works after its plugins have moved.
  for (const fs::path& folder : requested_) {
    if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
      warnings.push_back("meta.plugin_path has " + describe_folder(folder));
    }
  }
  for (const Library* used : loaded()) {
    for (const Library* earlier = libraries_.data(); earlier != used; ++earlier) {
      const bool rival = std::ranges::any_of(used->stamp.modules, [&](const std::string& module) {
        return was_meant_for(*earlier, module);
      });
      if (rival && !earlier->refusal.empty()) {
        warnings.push_back(fmt::format("using {}, since {} is refused: {}", used->file.string(),
                                       earlier->file.string(), earlier->refusal));
      }
    }
  }
  return warnings;
}

}  // namespace trainer::core
