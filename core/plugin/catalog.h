#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/rank_monitor.h"
#include "core/config/check.h"
#include "core/plugin/loaded_versions.h"
#include "core/plugin/search.h"

namespace trainer::core {

/// How this core was built, in the terms of a plugin's stamp.
Stamp host_stamp();

/// The components on the search path. A library is loaded when first needed, and stays for good.
class Catalog {
 public:
  struct Entry {
    const Definition* definition;
    const Library* library;
  };
  struct Shadowed {
    std::string module;
    fs::path library;
    fs::path winner;
  };
  struct Listing {
    std::vector<Entry> components;
    std::vector<Library> refused;
    std::vector<Shadowed> shadowed;
  };

  /// `requested` folders are searched before the standard ones, and the file `first` before all.
  /// While a library loads, `monitor` has its file as the activity.
  Catalog(const std::vector<fs::path>& requested, const fs::path& first, RankMonitor& monitor);

  /// Loads the library that serves a module. Null if there is none, and then see explain_absence.
  const Library* provider(const std::string& module);
  std::string explain_absence(const std::string& module) const;

  /// Throws an Error that says why `path` is not there, or not of that kind.
  Entry find(const std::string& path, std::optional<Kind> kind = std::nullopt);
  /// The same as a function, which must not outlive this object.
  FindComponent finder() {
    return [this](const std::string& path, std::optional<Kind> kind) -> const Definition& {
      return *find(path, kind).definition;
    };
  }

  /// Loads the constructor's file `first`.
  const std::list<Definition>& components_of_first();

  /// Sets a library aside for a reason found elsewhere.
  void refuse(const fs::path& file, const std::string& reason);

  /// Loads every library that can be loaded.
  Listing list();

  /// The versions and hashes of the libraries that have been loaded.
  PluginBuilds builds() const;

  /// Requested folders that are absent, and refused libraries that a later one stands in for.
  std::vector<std::string> warnings() const;

  const std::vector<fs::path>& folders() const { return folders_; }
  const std::vector<Library>& libraries() const { return libraries_; }

 private:
  std::vector<const Library*> loaded() const;
  bool load(Library& library);
  [[noreturn]] void fail_unknown(const std::string& path, std::optional<Kind> kind);

  RankMonitor* monitor_;
  std::vector<fs::path> requested_;
  fs::path first_;
  std::vector<fs::path> folders_;
  std::vector<Library> libraries_;
  std::map<const Library*, detail::Definitions> loaded_;
};

}  // namespace trainer::core
