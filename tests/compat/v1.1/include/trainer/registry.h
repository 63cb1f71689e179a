#pragma once

#include <trainer/detail/construct.h>

#include <filesystem>
#include <memory>
#include <string_view>

namespace trainer {

namespace detail {
struct Definitions;
using Factory = std::shared_ptr<Component> (*)(const Value& args, const Context& context);
using Preparer = void (*)(const Value& args, const Context& context);
using Opener = std::shared_ptr<Dataset> (*)(const Value& args, const std::filesystem::path& file);
using ContextOpener = std::shared_ptr<Dataset> (*)(const Value& args,
                                                   const std::filesystem::path& file,
                                                   const Context& context);
}  // namespace detail

/// Takes a plugin's components, inside TRAINER_PLUGIN.
class TRAINER_API Registry {
 public:
  explicit Registry(detail::Definitions& definitions) : definitions_(&definitions) {}

  /// Registers `T` as `name` in the plugin's first module. A name with dots is a whole path, in
  /// any of the plugin's modules. T's constructor takes `const Options&` if there are options,
  /// and then `const Context&` if it wants one. Both live as long as the component.
  template <class T, class Options = detail::NoOptions>
  void add(std::string_view name, std::string_view summary) {
    using Construct = detail::ConstructFor<T, Options>;
    detail::Codec<Options>::declare(define(name, summary, T::kKind, &Construct::create), Options{});
    if constexpr (Construct::kPrepares) {
      set_preparer(&Construct::prepare);
    }
    if constexpr (Construct::kOpensWithContext) {
      set_opener(&Construct::open_with_context);
    } else if constexpr (Construct::kOpens) {
      set_opener(&Construct::open);
    }
  }

 private:
  detail::Field& define(std::string_view name, std::string_view summary, Kind kind,
                        detail::Factory factory);
  // These add to the latest definition.
  void set_preparer(detail::Preparer preparer);
  void set_opener(detail::Opener opener);
  void set_opener(detail::ContextOpener opener);

  detail::Definitions* definitions_;
};

}  // namespace trainer
