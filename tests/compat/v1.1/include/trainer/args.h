#pragma once

#include <trainer/detail/declare.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainer {

class Context;

namespace detail {
template <class T>
struct Codec;
}

/// Which files of a model on the Hugging Face hub an argument stands for.
enum class HubFiles : std::uint8_t {
  kWeights,    ///< the weights, with config.json and generation_config.json if there are any
  kTokenizer,  ///< tokenizer.json or tokenizer.model, with the files of settings beside it
};

/// The rules of one argument. On a list or a Named table, all but `required` and `size` apply to
/// the elements.
class TRAINER_API Rules {
 public:
  explicit Rules(detail::Field* field) : field_(field) {}

  Rules& required();
  Rules& min(double inclusive);
  Rules& max(double inclusive);
  Rules& above(double exclusive);
  Rules& below(double exclusive);
  Rules& choices(std::initializer_list<std::string_view> allowed);
  /// The list must have exactly this many elements.
  Rules& size(std::int64_t count);
  /// The path must exist when the config is checked.
  Rules& existing();
  /// The path can also be a hub name, as in "owner/model@revision". The host then downloads these
  /// files before any component is made, and the argument is their folder.
  Rules& or_hub_name(HubFiles files);
  /// The component that a Nested argument is if the config gives it no `path`.
  Rules& default_path(std::string_view path);

 private:
  detail::Field* field_;
};

/// An argument that is itself a component, `{ path = "...", args = { ... } }`, of the kind that
/// `Interface` stands for. Context::create makes it.
template <class Interface>
class Nested {
  friend class Context;
  friend struct detail::Codec<Nested>;
  const detail::Value* config_ = nullptr;
};

/// An argument that is a table with keys of the user's choosing, in the order written.
template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// Declares a component's arguments once, for checking configs, for --describe and for reading:
///
///     struct Options {
///       int64_t hidden = 512;
///       static void describe(trainer::Args<Options>& args) {
///         args.field("hidden", &Options::hidden, "Units per layer.").min(1);
///       }
///     };
///
/// A member's initial value is its default. Members can be bool, int64_t, double, std::string,
/// std::filesystem::path, Nested, a struct with its own `describe`, and std::vector, Named or
/// std::optional of those. In a config, `false` stands for an empty optional.
template <class Options>
class Args {
 public:
  template <class T, class Owner>
  Rules field(std::string_view name, T Owner::* member, std::string_view help) {
    return Rules(visit(name, options_->*member, help));
  }

  /// A table outside the component's `args`, named from the top of the config: "acoustics".
  /// Several components can declare the same one; it then takes the keys and rules of them all,
  /// and a key whose defaults differ must be given. Only the outermost options can declare one.
  template <class T, class Owner>
  void section(std::string_view name, T Owner::* member, std::string_view help) {
    static_assert(
        requires(Args<T>& args) { T::describe(args); }, "a section is a struct with describe()");
    if (auto* declared = visit(name, options_->*member, help)) {
      detail::set_section(*declared);
    }
  }

 private:
  friend struct detail::Codec<Options>;

  explicit Args(Options& options) : options_(&options) {}

  template <class T>
  detail::Field* visit(std::string_view name, T& value, std::string_view help) {
    using Codec = detail::Codec<T>;
    if (declared_ != nullptr) {
      auto& field = detail::add_field(*declared_, name, help);
      Codec::declare(field, value);
      Codec::write(detail::default_of(field), value);
      return &field;
    }
    if (target_ != nullptr) {
      Codec::write(detail::append(*target_, name), value);
    } else if (const auto* given = detail::find(*source_, name)) {
      Codec::read(*given, value);
    }
    return nullptr;
  }

  Options* options_;
  // Exactly one is set: `describe` runs to declare, to write defaults, or to read.
  detail::Field* declared_ = nullptr;
  detail::Value* target_ = nullptr;
  const detail::Value* source_ = nullptr;
};

}  // namespace trainer

#include <trainer/detail/codec.h>
