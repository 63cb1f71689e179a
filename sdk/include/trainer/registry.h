#pragma once

#include <trainer/args.h>

#include <filesystem>
#include <memory>
#include <string_view>
#include <type_traits>

namespace trainer {

class Context;
class Dataset;

namespace detail {
struct Definitions;
using Factory = std::shared_ptr<Component> (*)(const Value& args, const Context& context);
using Preparer = void (*)(const Value& args, const Context& context);
using Opener = std::shared_ptr<Dataset> (*)(const Value& args, const std::filesystem::path& file);

struct NoOptions {
  static void describe(Args<NoOptions>& /*args*/) {}
};

template <class Options>
Options read_options(const Value& args) {
  Options options{};
  Codec<Options>::read(args, options);
  return options;
}
}  // namespace detail

/// Takes a plugin's components, inside TRAINER_PLUGIN.
class TRAINER_API Registry {
 public:
  explicit Registry(detail::Definitions& definitions) : definitions_(&definitions) {}

  /// Registers `T` as `name` in the plugin's first module. A name with dots is a whole path, in
  /// any of the plugin's modules. T's constructor takes `const Options&` if there are options,
  /// and then `const Context&` if it wants one.
  template <class T, class Options = detail::NoOptions>
  void add(std::string_view name, std::string_view summary) {
    detail::Codec<Options>::declare(define(name, summary, T::kKind, &make<T, Options>), Options{});
    if constexpr (T::kKind == Kind::kDataset && requires { &T::prepare; }) {
      set_preparer([](const detail::Value& args, const Context& context) {
        T::prepare(detail::read_options<Options>(args), context);
      });
    }
    if constexpr (T::kKind == Kind::kDataset && requires { &T::open; }) {
      set_opener([](const detail::Value& args, const std::filesystem::path& file) {
        return std::shared_ptr<Dataset>(T::open(detail::read_options<Options>(args), file));
      });
    }
  }

 private:
  template <class T, class Options>
  static std::shared_ptr<Component> make(const detail::Value& args, const Context& context) {
    if constexpr (std::is_same_v<Options, detail::NoOptions>) {
      if constexpr (std::is_constructible_v<T, const Context&>) {
        return std::make_shared<T>(context);
      } else {
        return std::make_shared<T>();
      }
    } else if constexpr (std::is_constructible_v<T, const Options&, const Context&>) {
      return std::make_shared<T>(detail::read_options<Options>(args), context);
    } else {
      return std::make_shared<T>(detail::read_options<Options>(args));
    }
  }

  detail::Field& define(std::string_view name, std::string_view summary, Kind kind,
                        detail::Factory factory);
  // These add to the latest definition.
  void set_preparer(detail::Preparer preparer);
  void set_opener(detail::Opener opener);

  detail::Definitions* definitions_;
};

}  // namespace trainer
