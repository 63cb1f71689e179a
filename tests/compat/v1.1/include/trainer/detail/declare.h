#pragma once

// What the templates of args.h and registry.h call. Plugins do not use it directly.

#include <trainer/component.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace trainer::detail {

struct Value;
struct Field;

enum class Type : std::uint8_t {
  kBool,
  kInteger,
  kReal,
  kString,
  kPath,
  kList,
  kTable,
  kNamed,
  kComponent,
};

TRAINER_API void read(const Value& value, bool& out);
TRAINER_API void read(const Value& value, std::int64_t& out);
TRAINER_API void read(const Value& value, double& out);
TRAINER_API void read(const Value& value, std::string& out);
TRAINER_API bool is_none(const Value& value);
TRAINER_API std::size_t size_of(const Value& value);
TRAINER_API const Value& item_of(const Value& value, std::size_t index);
TRAINER_API const std::string& key_of(const Value& value);
TRAINER_API const Value* find(const Value& table, std::string_view key);

TRAINER_API void write(Value& value, bool in);
TRAINER_API void write(Value& value, std::int64_t in);
TRAINER_API void write(Value& value, double in);
TRAINER_API void write(Value& value, const std::string& in);
TRAINER_API void make_list(Value& value);
TRAINER_API Value& append(Value& value, std::string_view key);

TRAINER_API Field& add_field(Field& table, std::string_view name, std::string_view help);
TRAINER_API Field& add_element(Field& list);
TRAINER_API Value& default_of(Field& field);
TRAINER_API void set_type(Field& field, Type type);
TRAINER_API void set_component(Field& field, Kind kind);
TRAINER_API void set_optional(Field& field);
TRAINER_API void set_section(Field& field);

}  // namespace trainer::detail
