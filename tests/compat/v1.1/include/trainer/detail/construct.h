#pragma once

// How Registry::add makes a component, and which mistakes it refuses to compile.

#include <trainer/args.h>

#include <filesystem>
#include <memory>
#include <type_traits>

namespace trainer {

class Collates;
class Dataset;
class FusesStep;
class Predicts;
class ServesBatches;
class Stateful;
class Subscribes;
class Summarizes;

namespace detail {

struct NoOptions {
  static void describe(Args<NoOptions>& /*args*/) {}
};

template <class Options>
Options read_options(const Value& args) {
  Options options{};
  Codec<Options>::read(args, options);
  return options;
}

/// Whether the host would find the opt-in interface, if `T` has it.
template <class T, class Interface>
constexpr bool opts_in_rightly(Kind serves = T::kKind) {
  return !std::is_base_of_v<Interface, T> ||
         (std::is_convertible_v<T*, Interface*> && T::kKind == serves);
}

/// `Given` is `const Options&`, or nothing for a component without options.
template <class T, class Options, class... Given>
struct Construct {
  static_assert(std::is_convertible_v<T*, Component*>,
                "a component derives publicly from its kind");
  static_assert(opts_in_rightly<T, Stateful>() && opts_in_rightly<T, Subscribes>(),
                "derive from Stateful and Subscribes publicly");
  static_assert(opts_in_rightly<T, ServesBatches>(Kind::kDataset) &&
                    opts_in_rightly<T, Collates>(Kind::kDataset),
                "ServesBatches and Collates are public bases, and only of datasets");
  static_assert(opts_in_rightly<T, FusesStep>(Kind::kOptimizer),
                "FusesStep is a public base, and only of optimizers");
  static_assert(opts_in_rightly<T, Predicts>(Kind::kTrainer) &&
                    opts_in_rightly<T, Summarizes>(Kind::kTrainer),
                "Predicts and Summarizes are public bases, and only of trainers");

  static constexpr bool kIsDataset = T::kKind == Kind::kDataset;
  static constexpr bool kPrepares =
      requires(T& component, Given... options, const Context& context) {
        component.prepare(options..., context);
      };
  static constexpr bool kOpens =
      kIsDataset && requires(T& component, Given... options, const std::filesystem::path& file) {
        std::shared_ptr<Dataset>(component.open(options..., file));
      };
  static constexpr bool kOpensWithContext =
      kIsDataset && requires(T& component, Given... options, const std::filesystem::path& file,
                             const Context& context) {
        std::shared_ptr<Dataset>(component.open(options..., file, context));
      };
  static_assert(!kPrepares || kIsDataset, "only a dataset can have prepare()");
  static_assert(
      kPrepares || !kIsDataset || !requires { *&T::prepare; },
      "a static prepare() takes the options, if there are any, and a const Context&");
  static_assert(
      kOpens || kOpensWithContext || !kIsDataset || !requires { *&T::open; },
      "a static open() takes the options, if there are any, and a path");

  static std::shared_ptr<Component> create(const Value& args, const Context& context) {
    return with_options(args, [&](Given... options) {
      if constexpr (std::is_constructible_v<T, Given..., const Context&>) {
        return std::make_shared<T>(options..., context);
      } else {
        return std::make_shared<T>(options...);
      }
    });
  }

  static void prepare(const Value& args, const Context& context) {
    T::prepare(static_cast<Given>(read_options<Options>(args))..., context);
  }

  static std::shared_ptr<Dataset> open(const Value& args, const std::filesystem::path& file) {
    return with_options(args, [&](Given... options) {
      return std::shared_ptr<Dataset>(T::open(options..., file));
    });
  }

  static std::shared_ptr<Dataset> open_with_context(const Value& args,
                                                    const std::filesystem::path& file,
                                                    const Context& context) {
    return with_options(args, [&](Given... options) {
      return std::shared_ptr<Dataset>(T::open(options..., file, context));
    });
  }

 private:
  /// What `make` returns, with its options kept alive, since it may hold a reference to them.
  template <class Make>
  static auto with_options(const Value& args, const Make& make) {
    using Made = std::invoke_result_t<Make, Given...>;
    struct Both {
      Options options;
      Made made;
    };
    const auto both = std::make_shared<Both>(Both{read_options<Options>(args), nullptr});
    both->made = make(static_cast<Given>(both->options)...);
    return Made(both, both->made.get());
  }
};

template <class T, class Options>
using ConstructFor = std::conditional_t<std::is_same_v<Options, NoOptions>, Construct<T, Options>,
                                        Construct<T, Options, const Options&>>;

}  // namespace detail
}  // namespace trainer
