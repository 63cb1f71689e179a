#include "core/config/check.h"

#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/config/check_scalar.h"

namespace trainer::core {
namespace {

/// Where a value stands in the config.
struct Place {
  std::string path;
  /// Inside a component's arguments: its own path, and that of its table.
  std::string component = {};
  std::string component_table = {};
  /// Where the component was chosen.
  Origin chosen = {};

  Place child(std::string_view key) const {
    return {.path = join_path(path, key),
            .component = component,
            .component_table = component_table,
            .chosen = chosen};
  }
};

const Field* find_field(const Field& table, std::string_view name) {
  const auto found = std::ranges::find(table.children, name, &Field::name);
  return found == table.children.end() || found->section ? nullptr : &*found;
}

/// The dotted names, below `table`, of the fields called `name`.
void find_deeper(const Field& table, const std::string& prefix, std::string_view name,
                 std::vector<std::string>& found) {
  for (const Field& field : table.children) {
    if (field.name == name) {
      found.push_back(join_path(prefix, name));
    } else if (field.type == Type::kTable || field.type == Type::kComponent) {
      find_deeper(field, join_path(prefix, field.name), name, found);
    }
  }
}

void set_origins(Value& value, const Origin& origin) {
  value.origin = origin;
  for (Value& item : value.items) {
    set_origins(item, origin);
  }
}

Value none() {
  Value value;
  detail::write(value, false);
  return value;
}

/// A table with only `inherit = false` in it.
bool emptied(const Value& value) { return value.dropped_inherited && value.items.empty(); }

class Checker {
 public:
  Checker(const FindComponent& find_component, std::vector<std::string> unused)
      : find_component_(&find_component), unused_(std::move(unused)) {}

  Value check(const Field& field, const Value& given, const Place& place) {
    if (field.optional &&
        (detail::is_none(given) || (field.type == Type::kComponent && emptied(given)))) {
      return none();
    }
    try {
      if (field.type == Type::kTable || field.type == Type::kNamed ||
          field.type == Type::kComponent) {
        expect_table(field, given);
      }
      switch (field.type) {
        case Type::kList: return check_list(field, given, place);
        case Type::kTable: return check_table(field, given, place);
        case Type::kNamed: return check_named(field, given, place);
        case Type::kComponent: return check_component(field, given, place);
        default:
          return check_scalar(field, given,
                              std::ranges::count(unused_, split(place.path, '.').front()) == 0);
      }
    } catch (const Error& error) {
      report(given.origin, place, fmt::format("{} {}", place.path, error.what()));
      return given;
    }
  }

  std::vector<std::string> errors;
  std::vector<const Field*> sections;

 private:
  void report(const Origin& origin, const Place& place, const std::string& problem) {
    std::string error = fmt::format("{}: {}", to_string(origin), problem);
    if (!place.component.empty()) {
      error += "\nsee: trainer --describe " + place.component;
    }
    if (reported_.insert(error).second) {
      errors.push_back(std::move(error));
    }
  }

  static void expect_table(const Field& field, const Value& given) {
    if (!given.is_table()) {
      fail_type(field, field.type == Type::kComponent ? "a table with path and args" : "a table",
                given);
    }
  }

  Value check_list(const Field& field, const Value& given, const Place& place) {
    // On the command line, 1,2 is one string. Where strings are wanted, it may be meant as one.
    if (const Type type = field.children.front().type;
        (type == Type::kInteger || type == Type::kReal) && given.is == Value::Is::kString &&
        given.text.find(',') != std::string::npos) {
      fail("must be a list, not the string {}; a list needs brackets, as in [1, 2]",
           to_inline_toml(given));
    }
    // One value stands for a list of one.
    const std::vector<Value> items =
        given.is == Value::Is::kList ? given.items : std::vector{given};
    if (field.size && std::cmp_not_equal(items.size(), *field.size)) {
      fail("must be a list of {}, not of {}", *field.size, items.size());
    }
    Value list;
    detail::make_list(list);
    list.origin = given.origin;
    // The error for a missing file shows the help, which may say where to get it.
    Field element = field.children.front();
    element.help = field.help;
    for (const Value& item : items) {
      Place inner = place;
      inner.path += fmt::format("[{}]", list.items.size());
      list.items.push_back(check(element, item, inner));
    }
    return list;
  }

  Value check_named(const Field& field, const Value& given, const Place& place) {
    const Field& element = field.children.front();
    Value table;
    table.origin = given.origin;
    for (const Value& item : given.items) {
      const bool removed = detail::is_none(item) || emptied(item);
      if (element.type != Type::kComponent || !removed) {
        table.set(item.key, check(element, item, place.child(item.key)));
      }
    }
    return table;
  }

  Value check_table(const Field& field, const Value& given, const Place& place) {
    for (const Value& item : given.items) {
      if (find_field(field, item.key) == nullptr) {
        report_unknown(field, item, place);
      }
    }
    Value table;
    table.origin = given.origin;
    for (const Field& child : field.children) {
      if (child.section) {
        sections.push_back(&child);
      } else {
        table.set(child.name, check_member(child, given, place));
      }
    }
    return table;
  }

  Value check_member(const Field& field, const Value& table, const Place& place) {
    const Place inner = place.child(field.name);
    if (const Value* given = table.find(field.name)) {
      return check(field, *given, inner);
    }
    if (!field.default_path.empty()) {
      Value empty;
      empty.origin = table.origin;
      return check(field, empty, inner);
    }
    if (field.required || (field.type == Type::kComponent && !field.optional)) {
      report(table.origin, place,
             fmt::format("{} is missing ({})\n{}", inner.path, type_name(field), field.help));
      return {};
    }
    Value fallback = check_default(field, table, inner);
    fallback.is_default = true;
    return fallback;
  }

  Value check_default(const Field& field, const Value& table, const Place& inner) {
    if (field.type == Type::kComponent) {
      return none();
    }
    // A table's own fields have its defaults, and know which of them are required.
    const bool from_fields = field.type == Type::kTable && field.fallback.is_table();
    Value fallback = from_fields ? Value{} : field.fallback;
    set_origins(fallback, table.origin);
    return check(field, fallback, inner);
  }

  void report_unknown(const Field& table, const Value& item, const Place& place) {
    std::vector<std::string> known;
    find_deeper(table, place.path, item.key, known);
    std::string problem;
    if (place.path == join_path(place.component_table, "args") && !place.component.empty()) {
      problem = fmt::format("{} has no argument \"{}\"", place.component, item.key);
    } else {
      problem = fmt::format("{} has no key \"{}\"",
                            place.path.empty() ? "a config" : "[" + place.path + "]", item.key);
    }
    if (!known.empty() && known.front() != join_path(place.path, item.key)) {
      problem += fmt::format("; did you mean {}?", known.front());
    } else {
      known.clear();
      for (const Field& field : table.children) {
        if (!field.section && std::ranges::count(known, field.name) == 0) {
          known.push_back(field.name);
        }
      }
      if (nearest(item.key, {"inherit"})) {
        known.emplace_back("inherit");
      }
      problem += suggest(item.key, known);
    }
    if (!place.component.empty() && place.chosen.line == 0 && item.origin.line > 0 &&
        item.origin.layer < place.chosen.layer) {
      problem += fmt::format("\nto drop the arguments from the files, add --set {}.inherit=false",
                             place.component_table);
    } else if (item.origin.inherited && !place.path.empty()) {
      problem += fmt::format(
          "\nit is inherited from {}; to drop what was inherited, put inherit = false under [{}]",
          item.origin.source, place.component.empty() ? place.path : place.component_table);
    }
    report(item.origin, place, problem);
  }

  const Definition* find_definition(const Field& field, const Value& given, const Place& place) {
    const Value* path = given.find("path");
    if (path == nullptr || path->is != Value::Is::kString) {
      report(path == nullptr ? given.origin : path->origin, {},
             fmt::format("[{}] needs a path that names a {}, as in path = \"module.Name\"\nsee: "
                         "trainer --list-plugins",
                         place.path, to_string(field.kind)));
      return nullptr;
    }
    try {
      return &(*find_component_)(path->text, field.kind);
    } catch (const Error& error) {
      report(path->origin, {}, error.what());
      return nullptr;
    }
  }

  Value check_component(const Field& field, Value given, const Place& place) {
    if (!field.default_path.empty() && given.find("path") == nullptr) {
      given.set("path", make_string(field.default_path, given.origin));
    }
    const Definition* definition = find_definition(field, given, place);
    Field arguments = definition == nullptr ? Field{} : definition->args;
    arguments.name = "args";
    Field path;
    path.name = "path";
    path.type = Type::kString;
    Field shape = field;
    shape.children.insert(shape.children.begin(), {path, arguments});

    // The arguments are checked apart, so that their errors name the component.
    Value args = given.find("args") == nullptr ? Value{} : *given.find("args");
    args.origin = given.find("args") == nullptr ? given.origin : args.origin;
    Value table;
    table.origin = given.origin;
    table.location = place.path;
    for (const Value& item : given.items) {
      if (find_field(shape, item.key) == nullptr) {
        report_unknown(shape, item, place);
      }
    }
    if (definition != nullptr) {
      table.set("path", *given.find("path"));
      table.set("args", check(definition->args, args,
                              {.path = join_path(place.path, "args"),
                               .component = definition->path,
                               .component_table = place.path,
                               .chosen = given.find("path")->origin}));
    }
    for (const Field& child : field.children) {
      table.set(child.name, check_member(child, given, place));
    }
    return table;
  }

  const FindComponent* find_component_;
  std::vector<std::string> unused_;
  std::set<std::string> reported_;
};

}  // namespace

void graft(Field& schema, const Field& section) {
  Field* table = &schema;
  for (const std::string& name : split(section.name, '.')) {
    const auto found = std::ranges::find(table->children, name, &Field::name);
    table =
        found == table->children.end() ? &detail::add_field(*table, name, section.help) : &*found;
  }
  for (Field field : section.children) {
    const Field* known = find_field(*table, field.name);
    if (known != nullptr &&
        (type_name(*known) != type_name(field) || known->optional != field.optional)) {
      fail("{}.{} is declared both as {} and as {}, so those components cannot be used together",
           section.name, field.name, type_name(*known), type_name(field));
    }
    if (known != nullptr && to_json(known->fallback) != to_json(field.fallback)) {
      field.required = true;
      field.help = "its components have different defaults for it";
    }
    // A key that is declared twice is checked twice, and so by the rules of both.
    table->children.push_back(std::move(field));
  }
}

Checked check_config(const Value& config, Field schema, const FindComponent& find_component,
                     const std::vector<std::string>& unused) {
  // Which tables a config may have depends on its components, so a first pass finds those.
  Checker first_pass(find_component, unused);
  first_pass.check(schema, config, {});
  for (const Field* section : first_pass.sections) {
    graft(schema, *section);
  }
  Checker checker(find_component, unused);
  Value resolved = checker.check(schema, config, {});
  return {.resolved = std::move(resolved), .errors = std::move(checker.errors)};
}

}  // namespace trainer::core
