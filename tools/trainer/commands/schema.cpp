#include "tools/trainer/commands/schema.h"

#include "core/config/resolve.h"

namespace trainer::cli {
namespace {

Json schema_of(const Field& field);

Json of_type(const char* type) { return {{"type", type}}; }

Json either(Json first, Json second) {
  return {{"anyOf", Json::array({std::move(first), std::move(second)})}};
}

// Not as an anyOf, under which editors report every mistake as "matches none".
Json or_false(Json schema) {
  if (schema.contains("enum")) {
    schema["enum"].push_back(false);
  } else if (schema.contains("anyOf")) {
    schema["anyOf"].push_back({{"const", false}});
  } else if (schema["type"] != "boolean") {
    schema["type"] = Json::array({schema["type"], "boolean"});
    schema["not"] = {{"const", true}};
  }
  return schema;
}

Json reference(Kind kind, std::string_view part) {
  return {{"$ref", fmt::format("#/definitions/{}-{}", to_string(kind), part)}};
}

Json number_schema(const Field& field) {
  Json schema = of_type(field.type == Type::kInteger ? "integer" : "number");
  if (field.lower) {
    schema[field.lower->inclusive ? "minimum" : "exclusiveMinimum"] = field.lower->limit;
  }
  if (field.upper) {
    schema[field.upper->inclusive ? "maximum" : "exclusiveMaximum"] = field.upper->limit;
  }
  return schema;
}

Json list_schema(const Field& field) {
  const Json element = schema_of(field.children.front());
  Json list = {{"type", "array"}, {"items", element}};
  if (field.size) {
    list["minItems"] = list["maxItems"] = *field.size;
  }
  return field.size.value_or(1) == 1 ? either(list, element) : list;
}

Json open_table(Json other_keys) {
  Json inherit = of_type("boolean");
  inherit["description"] =
      "Set this to false to drop what this table has inherited from other files.";
  return {{"type", "object"},
          {"properties", {{"inherit", inherit}}},
          {"additionalProperties", std::move(other_keys)}};
}

Json table_schema(const Field& field) {
  Json table = open_table(false);
  for (const Field& child : field.children) {
    if (!child.section) {
      table["properties"][child.name] = schema_of(child);
    }
  }
  return table;
}

Json component_schema(const Field& field) {
  Json table = table_schema(field);
  table["properties"]["path"] = reference(field.kind, "paths");
  table["properties"]["args"] = reference(field.kind, "hints");
  // Not as an allOf, since Taplo completes no key of a table that has one.
  table["dependencies"]["path"] = reference(field.kind, "rules");
  return table;
}

Json bare_schema(const Field& field) {
  switch (field.type) {
    case Type::kBool: return of_type("boolean");
    case Type::kInteger:
    case Type::kReal: return number_schema(field);
    case Type::kList: return list_schema(field);
    case Type::kTable: return table_schema(field);
    case Type::kComponent: return component_schema(field);
    case Type::kNamed: {
      const Field& element = field.children.front();
      return open_table(element.type == Type::kComponent ? or_false(schema_of(element))
                                                         : schema_of(element));
    }
    case Type::kString:
    case Type::kPath: break;
  }
  return field.choices.empty() ? of_type("string") : Json{{"enum", field.choices}};
}

Json schema_of(const Field& field) {
  Json schema = field.optional ? or_false(bare_schema(field)) : bare_schema(field);
  if (!field.help.empty()) {
    schema["description"] = field.help;
  }
  if (!field.required && !field.fallback.is_table()) {
    schema["default"] = to_json(field.fallback);
  }
  return schema;
}

/// An editor offers the arguments of every component of a kind, so each says whose it is.
Json attributed_to(const std::string& path, Json args) {
  for (const auto& [key, argument] : args["properties"].items()) {
    if (key != "inherit") {
      argument["description"] = path + ": " + argument.value("description", "");
    }
  }
  return args;
}

/// The paths of one kind, and the arguments that go with each.
void define_kind(Json& definitions, Kind kind, const std::vector<const Definition*>& components) {
  Json paths = Json::array();
  Json rules = Json::array({true});
  // Taplo completes from anyOf but not from if/then. The first entry lets any table pass.
  Json hints = Json::array({of_type("object")});
  for (const Definition* component : components) {
    if (component->kind != kind) {
      continue;
    }
    const Json path = {{"const", component->path}, {"description", component->summary}};
    const Json args = table_schema(component->args);
    paths.push_back(path);
    rules.push_back(
        {{"if", {{"properties", {{"path", path}}}}}, {"then", {{"properties", {{"args", args}}}}}});
    hints.push_back(attributed_to(component->path, args));
  }
  const std::string name(to_string(kind));
  definitions[name + "-paths"] = paths.empty() ? Json(false) : Json{{"anyOf", paths}};
  definitions[name + "-rules"]["allOf"] = std::move(rules);
  definitions[name + "-hints"]["anyOf"] = std::move(hints);
}

void add_short_forms(Field& settings) {
  for (Field& table : settings.children) {
    Field& slot = table.type == Type::kNamed ? table.children.front() : table;
    if (slot.kind == Kind::kLoss) {
      detail::add_field(slot, "name", "Short for path = \"std.NAME\".").type = Type::kString;
    } else if (slot.kind == Kind::kOptimizer) {
      for (const char* key : kOptimizerShortForms) {
        detail::add_field(slot, key, "Short for the same key in args.").type = Type::kReal;
      }
    }
  }
}

void add_sections(Field& settings, const Definition& component) {
  for (const Field& field : component.args.children) {
    try {
      if (field.section) {
        graft(settings, field);
      }
    } catch (const Error&) {
      continue;  // No config can use both declarations. The schema has the first.
    }
  }
}

}  // namespace

Json json_schema(const std::vector<const Definition*>& components) {
  Field settings;
  declare_settings(settings);
  add_short_forms(settings);
  for (const Definition* component : components) {
    add_sections(settings, *component);
  }
  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "A config for trainer"}};
  schema.update(table_schema(settings));
  Field parents;
  parents.type = Type::kList;
  parents.optional = true;
  parents.help = "The files that this one is laid over. A later one wins.";
  detail::add_element(parents).type = Type::kPath;
  schema["properties"]["inherit"] = schema_of(parents);
  for (const Kind kind : kAllKinds) {
    define_kind(schema["definitions"], kind, components);
  }
  return schema;
}

}  // namespace trainer::cli
