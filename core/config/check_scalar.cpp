#include "core/config/check_scalar.h"

#include <cmath>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "core/config/hub_name.h"

namespace trainer::core {
namespace {

void check_bounds(const Field& field, double number) {
  const bool too_low = field.lower && (field.lower->inclusive ? number < field.lower->limit
                                                              : number <= field.lower->limit);
  const bool too_high = field.upper && (field.upper->inclusive ? number > field.upper->limit
                                                               : number >= field.upper->limit);
  if (too_low || too_high) {
    fail("must be {}, not {}{}", bounds_text(field), number,
         field.optional ? "; false turns it off" : "");
  }
}

Value check_integer(const Field& field, Value value) {
  // TOML reads 1e5 as a real, and people write step counts that way.
  if (value.is == Value::Is::kReal && value.real == std::trunc(value.real) &&
      std::abs(value.real) <= 0x1p53) {
    detail::write(value, static_cast<std::int64_t>(value.real));
  }
  if (value.is != Value::Is::kInteger) {
    fail_type(field, "an integer", value);
  }
  check_bounds(field, static_cast<double>(value.integer));
  return value;
}

Value check_real(const Field& field, Value value) {
  if (value.is == Value::Is::kInteger) {
    detail::write(value, static_cast<double>(value.integer));
  }
  if (value.is != Value::Is::kReal || !std::isfinite(value.real)) {
    fail_type(field, value.is == Value::Is::kReal ? "a finite number" : "a number", value);
  }
  check_bounds(field, value.real);
  return value;
}

Value check_string(const Field& field, const Value& given) {
  // On the command line a string needs no quotes, even if it looks like a number.
  if (given.is != Value::Is::kString && given.text.empty()) {
    fail_type(field, "a string in quotes", given);
  }
  if (!field.choices.empty() && std::ranges::count(field.choices, given.text) == 0) {
    fail("cannot be \"{}\"{}", given.text, suggest(given.text, field.choices));
  }
  return make_string(given.text, given.origin);
}

Value check_path(const Field& field, const Value& given, bool look_for_files) {
  Value value = check_string(field, given);
  try {
    value.text = expand_path(value.text, value.origin);
  } catch (const Error& error) {
    if (!look_for_files) {
      return value;
    }
    fail("cannot be expanded: {}", error.what());
  }
  if (value.text.empty() && (field.required || field.existing)) {
    fail("must not be empty");
  }
  if (const auto name = field.hub_files ? parse_hub_name(value.text) : std::nullopt) {
    value.text = to_string(*name);
    value.hub_files = field.hub_files;
    return value;
  }
  if (!value.text.empty()) {
    value.text = fs::absolute(value.text).string();
  }
  value.expanded = true;
  std::error_code problem;
  if (look_for_files && field.existing && !fs::exists(value.text, problem)) {
    fail("is {}, which {}\n{}", value.text,
         problem ? "cannot be reached: " + problem.message() : "does not exist",
         field.help.empty() ? "correct the path" : field.help);
  }
  return value;
}

}  // namespace

void fail_type(const Field& field, std::string_view expected, const Value& given) {
  std::string found = to_inline_toml(given);
  if (given.is_table() || given.is == Value::Is::kList) {
    found = given.is_table() ? "a table" : "a list";
  } else if (given.is == Value::Is::kString) {
    const bool is_number = field.type == Type::kInteger || field.type == Type::kReal;
    found = "the string " + found;
    if (is_number && given.text.find(',') != std::string::npos) {
      found += "; write one number, without commas, as in 1000 or 0.5";
    }
  }
  fail("must be {}{}, not {}", expected, field.optional ? " or false" : "", found);
}

Value check_scalar(const Field& field, const Value& given, bool look_for_files) {
  switch (field.type) {
    case Type::kInteger: return check_integer(field, given);
    case Type::kReal: return check_real(field, given);
    case Type::kString: return check_string(field, given);
    case Type::kPath: return check_path(field, given, look_for_files);
    default:
      if (given.is != Value::Is::kBool) {
        fail_type(field, "true or false", given);
      }
      return given;
  }
}

}  // namespace trainer::core
