#include <trainer/registry.h>

#include <stdexcept>

#include "sdk/host/definition.h"

namespace trainer {

Component::~Component() = default;

detail::Field& Registry::define(std::string_view name, std::string_view summary, Kind kind,
                                detail::Factory factory) {
  std::string path(name);
  if (path.find('.') == std::string::npos) {
    path = definitions_->first_module + "." + path;
  }
  if (std::ranges::count(definitions_->all, path, &detail::Definition::path) > 0) {
    throw std::logic_error(path + " is registered twice");
  }
  definitions_->all.push_back(
      {.path = path, .summary = std::string(summary), .kind = kind, .args = {}, .create = factory});
  return definitions_->all.back().args;
}

void Registry::set_preparer(detail::Preparer preparer) {
  definitions_->all.back().prepare = preparer;
}
void Registry::set_opener(detail::ContextOpener opener) { definitions_->all.back().open = opener; }
void Registry::set_opener(detail::Opener opener) {
  definitions_->all.back().open = [opener](const auto& args, const auto& file, const Context&) {
    return opener(args, file);
  };
}

}  // namespace trainer
