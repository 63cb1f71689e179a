#pragma once

// How each type of argument is declared, written as a default, and read. Include trainer/args.h.

#include <filesystem>
#include <optional>
#include <type_traits>

namespace trainer::detail {

template <class T>
struct Codec {
  static_assert(
      requires(Args<T>& args) { T::describe(args); },
      "an argument is bool, int64_t, double, std::string, std::filesystem::path, trainer::Nested, "
      "a struct with describe(), or a std::vector, trainer::Named or std::optional of those");

  static void declare(Field& field, T defaults) {
    set_type(field, Type::kTable);
    Args<T> args(defaults);
    args.declared_ = &field;
    T::describe(args);
  }
  static void write(Value& value, T in) {
    Args<T> args(in);
    args.target_ = &value;
    T::describe(args);
  }
  static void read(const Value& value, T& out) {
    Args<T> args(out);
    args.source_ = &value;
    T::describe(args);
  }
};

template <class T, Type kType>
struct ScalarCodec {
  static void declare(Field& field, const T& /*defaults*/) { set_type(field, kType); }
  static void write(Value& value, const T& in) { detail::write(value, in); }
  static void read(const Value& value, T& out) { detail::read(value, out); }
};

template <>
struct Codec<bool> : ScalarCodec<bool, Type::kBool> {};
template <>
struct Codec<std::int64_t> : ScalarCodec<std::int64_t, Type::kInteger> {};
template <>
struct Codec<double> : ScalarCodec<double, Type::kReal> {};
template <>
struct Codec<std::string> : ScalarCodec<std::string, Type::kString> {};

template <>
struct Codec<std::filesystem::path> {
  using Path = std::filesystem::path;
  static void declare(Field& field, const Path& /*defaults*/) { set_type(field, Type::kPath); }
  static void write(Value& value, const Path& in) { detail::write(value, in.string()); }
  static void read(const Value& value, Path& out) {
    std::string text;
    detail::read(value, text);
    out = text;
  }
};

template <class T>
struct Codec<std::optional<T>> {
  static_assert(!std::is_same_v<T, bool>, "false stands for none, so a bool cannot be optional");

  static void declare(Field& field, const std::optional<T>& defaults) {
    Codec<T>::declare(field, defaults.value_or(T{}));
    set_optional(field);
  }
  static void write(Value& value, const std::optional<T>& in) {
    if (in) {
      Codec<T>::write(value, *in);
    } else {
      detail::write(value, false);
    }
  }
  static void read(const Value& value, std::optional<T>& out) {
    if (is_none(value)) {
      out.reset();
    } else {
      Codec<T>::read(value, out.emplace());
    }
  }
};

template <class T>
struct Codec<std::vector<T>> {
  static void declare(Field& field, const std::vector<T>& /*defaults*/) {
    set_type(field, Type::kList);
    Codec<T>::declare(add_element(field), T{});
  }
  static void write(Value& value, const std::vector<T>& in) {
    make_list(value);
    for (const T& item : in) {
      Codec<T>::write(append(value, ""), item);
    }
  }
  static void read(const Value& value, std::vector<T>& out) {
    out.clear();
    for (std::size_t index = 0; index < size_of(value); ++index) {
      T item{};
      Codec<T>::read(item_of(value, index), item);
      out.push_back(std::move(item));
    }
  }
};

template <class T>
struct Codec<Named<T>> {
  static void declare(Field& field, const Named<T>& /*defaults*/) {
    set_type(field, Type::kNamed);
    Codec<T>::declare(add_element(field), T{});
  }
  static void write(Value& value, const Named<T>& in) {
    for (const auto& [name, item] : in) {
      Codec<T>::write(append(value, name), item);
    }
  }
  static void read(const Value& value, Named<T>& out) {
    out.clear();
    for (std::size_t index = 0; index < size_of(value); ++index) {
      const Value& item = item_of(value, index);
      Codec<T>::read(item, out.emplace_back(key_of(item), T{}).second);
    }
  }
};

template <class Interface>
struct Codec<Nested<Interface>> {
  static void declare(Field& field, const Nested<Interface>& /*defaults*/) {
    set_component(field, Interface::kKind);
  }
  static void write(Value& /*value*/, const Nested<Interface>& /*in*/) {}
  static void read(const Value& value, Nested<Interface>& out) { out.config_ = &value; }
};

}  // namespace trainer::detail
