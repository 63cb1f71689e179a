#include "tools/trainer/commands/listing.h"

#include <fmt/ranges.h>

#include "core/base/text.h"
#include "core/config/value.h"
#include "tools/trainer/tables.h"

namespace trainer::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

const Field& element_of(const Field& field) {
  const Field* element = &field;
  while (element->type == Type::kList || element->type == Type::kNamed) {
    element = &element->children.front();
  }
  return *element;
}

bool must_be_given(const Field& field) {
  return field.required ||
         (field.type == Type::kComponent && !field.optional && field.default_path.empty());
}

std::string rules_text(const Field& field) {
  const Field& element = element_of(field);
  std::vector<std::string> rules;
  if (field.size) {
    rules.push_back(fmt::format("{} values", *field.size));
  }
  if (!element.choices.empty()) {
    rules.push_back(fmt::to_string(fmt::join(element.choices, " | ")));
  }
  if (const std::string bounds = bounds_text(element); !bounds.empty()) {
    rules.push_back(bounds);
  }
  return rules.empty() ? "" : fmt::format(" ({})", fmt::join(rules, "; "));
}

void add_rows(const Field& table, const std::string& prefix, Rows& rows) {
  for (const Field& field : table.children) {
    const std::string name = field.section ? "[" + field.name + "]" : prefix + field.name;
    std::string fallback = must_be_given(field) ? "required" : to_inline_toml(field.fallback);
    if (!field.default_path.empty() || (field.type == Type::kTable && !field.optional)) {
      fallback = field.default_path;
    }
    rows.push_back({name, type_name(field) + (field.optional ? " or false" : ""), fallback,
                    field.help + rules_text(field)});
    add_rows(element_of(field), name + (field.type == Type::kList ? "[]." : "."), rows);
  }
}

Json fields_json(const Field& table) {
  Json fields = Json::array();
  for (const Field& field : table.children) {
    const Field& element = element_of(field);
    Json json = {{"name", field.name},
                 {"type", type_name(field)},
                 {"help", field.help},
                 {"required", must_be_given(field)},
                 {"optional", field.optional}};
    if (!must_be_given(field)) {
      json["default"] =
          field.default_path.empty() ? to_json(field.fallback) : Json{{"path", field.default_path}};
    }
    if (!element.choices.empty()) {
      json["choices"] = element.choices;
    }
    if (element.lower) {
      json[element.lower->inclusive ? "min" : "above"] = element.lower->limit;
    }
    if (element.upper) {
      json[element.upper->inclusive ? "max" : "below"] = element.upper->limit;
    }
    if (field.size) {
      json["size"] = *field.size;
    }
    if (field.section) {
      json["section"] = true;
    }
    if (!element.children.empty()) {
      json["fields"] = fields_json(element);
    }
    fields.push_back(std::move(json));
  }
  return fields;
}

}  // namespace

std::string listing_text(Catalog& catalog) {
  const Catalog::Listing listing = catalog.list();
  Rows rows;
  for (const Kind kind : kAllKinds) {
    Rows group;
    for (const auto& [definition, library] : listing.components) {
      if (definition->kind == kind) {
        group.push_back({"  " + definition->path, library->stamp.version, definition->summary});
      }
    }
    if (!group.empty()) {
      std::ranges::sort(group);
      rows.push_back({fmt::format("{}{}", to_string(kind), kind == Kind::kLoss ? "es" : "s")});
      rows.insert(rows.end(), group.begin(), group.end());
      rows.emplace_back();
    }
  }
  std::string text = rows.empty() ? "no components were found\n\n" : as_table(rows, "");
  for (const Library& library : listing.refused) {
    text += fmt::format("refused: {}\n  {}\n\n", library.file.string(), library.refusal);
  }
  for (const auto& [module, library, winner] : listing.shadowed) {
    text += fmt::format("shadowed: {}\n  the module \"{}\" comes from {}\n\n", library.string(),
                        module, winner.string());
  }
  text += "folders searched, in order\n";
  for (const fs::path& folder : catalog.folders()) {
    text += fmt::format("  {}\n", describe_folder(folder));
  }
  return text + "\nfor a component's arguments: trainer --describe PATH\n";
}

Json listing_json(Catalog& catalog) {
  const Catalog::Listing listing = catalog.list();
  Json json = {
      {"components", Json::array()}, {"refused", Json::array()}, {"shadowed", Json::array()}};
  for (const Catalog::Entry& entry : listing.components) {
    json["components"].push_back(component_json(entry));
  }
  for (const Library& library : listing.refused) {
    json["refused"].push_back({{"library", library.file.string()}, {"reason", library.refusal}});
  }
  for (const auto& [module, library, winner] : listing.shadowed) {
    json["shadowed"].push_back(
        {{"module", module}, {"library", library.string()}, {"by", winner.string()}});
  }
  return json;
}

std::string component_text(const Catalog::Entry& entry) {
  const Definition& definition = *entry.definition;
  Rows rows = {{"argument", "type", "default", ""}};
  add_rows(definition.args, "", rows);
  return fmt::format("{} ({})\n  {}\n  version {}, from {}\n\n{}", definition.path,
                     to_string(definition.kind), definition.summary, entry.library->stamp.version,
                     entry.library->file.string(),
                     rows.size() > 1 ? as_table(rows, "  ") : "  It takes no arguments.\n");
}

Json component_json(const Catalog::Entry& entry) {
  return {{"path", entry.definition->path},
          {"kind", to_string(entry.definition->kind)},
          {"summary", entry.definition->summary},
          {"version", entry.library->stamp.version},
          {"library", entry.library->file.string()},
          {"sha256", entry.library->sha256},
          {"args", fields_json(entry.definition->args)}};
}

}  // namespace trainer::cli
