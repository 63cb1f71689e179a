#include <trainer/args.h>

#include <stdexcept>

#include "sdk/host/definition.h"

namespace trainer {
namespace detail {

void read(const Value& value, bool& out) { out = value.boolean; }
void read(const Value& value, std::int64_t& out) { out = value.integer; }
void read(const Value& value, double& out) { out = value.real; }
void read(const Value& value, std::string& out) {
  out = value.hub_folder.empty() ? value.text : value.hub_folder;
}
bool is_none(const Value& value) { return value.is == Value::Is::kBool && !value.boolean; }
std::size_t size_of(const Value& value) { return value.items.size(); }
const Value& item_of(const Value& value, std::size_t index) { return value.items.at(index); }
const std::string& key_of(const Value& value) { return value.key; }
const Value* find(const Value& table, std::string_view key) { return table.find(key); }

void write(Value& value, bool in) {
  value.is = Value::Is::kBool;
  value.boolean = in;
}

void write(Value& value, std::int64_t in) {
  value.is = Value::Is::kInteger;
  value.integer = in;
}

void write(Value& value, double in) {
  value.is = Value::Is::kReal;
  value.real = in;
}

void write(Value& value, const std::string& in) {
  value.is = Value::Is::kString;
  value.text = in;
}

void make_list(Value& value) { value.is = Value::Is::kList; }

Value& append(Value& value, std::string_view key) {
  Value& item = value.items.emplace_back();
  item.key = key;
  return item;
}

Field& add_field(Field& table, std::string_view name, std::string_view help) {
  if (std::ranges::count(table.children, name, &Field::name) > 0) {
    throw std::logic_error("the argument \"" + std::string(name) + "\" is declared twice");
  }
  if (name == "inherit") {
    throw std::logic_error("an argument cannot be called \"inherit\": configs reserve that key");
  }
  Field& field = table.children.emplace_back();
  field.name = name;
  field.help = help;
  return field;
}

Field& add_element(Field& list) { return list.children.emplace_back(); }
Value& default_of(Field& field) { return field.fallback; }
void set_type(Field& field, Type type) { field.type = type; }
void set_optional(Field& field) { field.optional = true; }
void set_section(Field& field) { field.section = true; }

void set_component(Field& field, Kind kind) {
  field.type = Type::kComponent;
  field.kind = kind;
  if (kind == Kind::kModel) {
    Field& weights = add_field(field, "weights",
                               "This model's starting weights: a file, a checkpoint, a run folder "
                               "or a hub name.");
    weights.type = Type::kPath;
    weights.optional = true;
    weights.hub_files = HubFiles::kWeights;
    write(weights.fallback, false);
  }
}

}  // namespace detail

namespace {

/// Applies `change` to the field that holds single values. There is none while reading.
template <class Change>
void change_element(detail::Field* field, Change change) {
  if (field == nullptr) {
    return;
  }
  while (field->type == detail::Type::kList || field->type == detail::Type::kNamed) {
    field = &field->children.front();
  }
  change(*field);
}

void set_bound(detail::Field* field, std::optional<detail::Bound> detail::Field::* side,
               double limit, bool inclusive) {
  change_element(field, [&](detail::Field& element) {
    element.*side = detail::Bound{.limit = limit, .inclusive = inclusive};
  });
}

}  // namespace

Rules& Rules::required() {
  if (field_ != nullptr) {
    field_->required = true;
  }
  return *this;
}

Rules& Rules::size(std::int64_t count) {
  if (field_ != nullptr) {
    field_->size = count;
  }
  return *this;
}

Rules& Rules::min(double inclusive) {
  set_bound(field_, &detail::Field::lower, inclusive, true);
  return *this;
}

Rules& Rules::max(double inclusive) {
  set_bound(field_, &detail::Field::upper, inclusive, true);
  return *this;
}

Rules& Rules::above(double exclusive) {
  set_bound(field_, &detail::Field::lower, exclusive, false);
  return *this;
}

Rules& Rules::below(double exclusive) {
  set_bound(field_, &detail::Field::upper, exclusive, false);
  return *this;
}

Rules& Rules::choices(std::initializer_list<std::string_view> allowed) {
  change_element(
      field_, [&](detail::Field& element) { element.choices = {allowed.begin(), allowed.end()}; });
  return *this;
}

Rules& Rules::default_path(std::string_view path) {
  if (field_ != nullptr) {
    field_->default_path = path;
  }
  return *this;
}

Rules& Rules::or_hub_name(HubFiles files) {
  change_element(field_, [&](detail::Field& element) { element.hub_files = files; });
  return *this;
}

Rules& Rules::existing() {
  change_element(field_, [](detail::Field& element) { element.existing = true; });
  return *this;
}

}  // namespace trainer
