#include "core/config/field_text.h"

#include <fmt/format.h>

namespace trainer::core {

std::string_view to_string(Kind kind) {
  constexpr std::array kNames = {"model",     "loss",   "dataset",  "trainer", "optimizer",
                                 "scheduler", "metric", "callback", "sampler", "transform"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string type_name(const Field& field) {
  switch (field.type) {
    case Type::kBool: return "bool";
    case Type::kInteger: return "integer";
    case Type::kReal: return "real";
    case Type::kString: return field.choices.empty() ? "string" : "choice";
    case Type::kPath: return "path";
    case Type::kList: return "list of " + type_name(field.children.front());
    case Type::kNamed: return "table of " + type_name(field.children.front());
    case Type::kComponent: return std::string(to_string(field.kind));
    case Type::kTable: break;
  }
  return "table";
}

std::string bounds_text(const Field& field) {
  std::string text;
  if (field.lower) {
    text = fmt::format("{} {}", field.lower->inclusive ? "at least" : "above", field.lower->limit);
  }
  if (field.upper) {
    text += fmt::format("{}{} {}", text.empty() ? "" : " and ",
                        field.upper->inclusive ? "at most" : "below", field.upper->limit);
  }
  return text;
}

}  // namespace trainer::core
