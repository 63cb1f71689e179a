#pragma once

// Loads the plugins that sdk/host/runtime_plugin.h describes. They are never unloaded.

#include <string>
#include <string_view>
#include <vector>

namespace trainer::core {

/// The names of the installed runtime plugins in one interface's folder, in alphabetical order.
std::vector<std::string> runtime_plugin_names(std::string_view folder);

void* load_runtime_plugin(std::string_view folder, const std::string& name);

/// Throws an Error with the reason if the plugin is absent or cannot be loaded.
template <class Interface>
Interface& runtime_plugin(const std::string& name) {
  return *static_cast<Interface*>(load_runtime_plugin(Interface::kFolder, name));
}

/// All installed plugins of an interface, which may be none.
template <class Interface>
std::vector<Interface*> runtime_plugins() {
  std::vector<Interface*> plugins;
  for (const std::string& name : runtime_plugin_names(Interface::kFolder)) {
    plugins.push_back(&runtime_plugin<Interface>(name));
  }
  return plugins;
}

}  // namespace trainer::core
