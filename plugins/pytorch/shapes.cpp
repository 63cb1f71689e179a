#include "shapes.h"

#include "refuse.h"

namespace pytorch {
namespace {

/// Whether the graph's operators treat the two types alike.
bool is_same_family(at::ScalarType first, at::ScalarType second) {
  // Autocast turns one of these into another.
  const auto is_cast = [](at::ScalarType type) {
    return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
  };
  const auto is_index = [](at::ScalarType type) { return type == at::kInt || type == at::kLong; };
  return first == second || (is_cast(first) && is_cast(second)) ||
         (is_index(first) && is_index(second));
}

std::string python_name(at::ScalarType type) {
  return c10::str("torch.", c10::getDtypeNames(type).first);
}

std::string how_to_free(const std::string& input, int64_t dimension) {
  return c10::str("\nexport it again with trainer_cpp.export(model, example, file",
                  dimension == 0 ? "" : c10::str(", free_dims=[0, ", dimension, "]"),
                  "), or with torch.export.export(model, example, dynamic_shapes={\"", input,
                  "\": {", dimension, ": torch.export.Dim.DYNAMIC}})");
}

}  // namespace

ShapeRules::ShapeRules(const Json& program, const std::vector<std::string>& inputs, Warn warn)
    : warn_(std::move(warn)) {
  const Json& tensors = program.at("graph_module").at("graph").at("tensor_values");
  for (const std::string& name : inputs) {
    const Json& meta = tensors.at(name);
    inputs_.push_back({.name = name, .type = scalar_type_of(meta.at("dtype"))});
    std::ranges::transform(list_of(meta.at("sizes")), std::back_inserter(inputs_.back().sizes),
                           read_size);
  }
  for (const auto& entry : program.at("range_constraints").get_ref<const Json::object_t&>()) {
    const auto limit = [&](const char* key, int64_t otherwise) {
      return entry.second.at(key).is_null() ? otherwise : integer_of(entry.second.at(key));
    };
    // A free size is recorded as at least 2, though it may be smaller.
    const int64_t lowest = limit("min_val", 0);
    ranges_[entry.first] = {.lowest = lowest <= 2 ? 0 : lowest,
                            .highest = limit("max_val", INT64_MAX)};
  }
  if (program.contains("guards_code")) {
    for (const Json& guard : list_of(program["guards_code"])) {
      read_guard(text_of(guard));
    }
  }
}

ShapeRules::Size ShapeRules::read_size(const Json& json) {
  const Union size(json);
  if (size.kind == "as_int") {
    return {.offset = integer_of(size.value)};
  }
  const std::string& text = text_of(size.value.at("expr_str"));
  const auto formula = Expression::parse(text);
  if (!formula || formula->variables().size() > 1) {
    refuse("it gives an input the size ", text, ", which is not supported");
  }
  const auto at = [&](int64_t symbol) {
    return formula->evaluate([&](const std::string& /*name*/) { return symbol; }).toInt();
  };
  if (formula->variables().empty()) {
    return {.offset = at(0)};
  }
  constexpr int64_t kLargest = INT32_MAX;
  if (std::max(at(0), at(1)) > kLargest || at(0) < -kLargest || at(1) <= at(0)) {
    refuse("it gives an input the size ", text, ", which is not supported");
  }
  return {.symbol = formula->variables().front(), .scale = at(1) - at(0), .offset = at(0)};
}

void ShapeRules::read_guard(const std::string& text) {
  const auto condition = Expression::parse(text);
  Guard guard{.text = text, .condition = condition.value_or(Expression())};
  bool is_known = condition.has_value();
  for (const std::string& variable : guard.condition.variables()) {
    std::string name = variable.substr(0, variable.rfind('.'));
    std::ranges::transform(name, name.begin(), [](unsigned char letter) {
      return std::isalnum(letter) != 0 ? std::tolower(letter) : '_';
    });
    // Inputs that came through **kwargs are named without it.
    const auto input = std::ranges::find_if(inputs_, [&](const Input& candidate) {
      return candidate.name == name || "kwargs_" + candidate.name == name;
    });
    const int64_t rank = input == inputs_.end() ? 0 : std::ssize(input->sizes);
    for (int64_t dimension = 0; dimension < rank; ++dimension) {
      if (variable.ends_with(c10::str(".", dimension))) {
        guard.variables[variable] = {input - inputs_.begin(), dimension};
      }
    }
    is_known = is_known && guard.variables.contains(variable);
  }
  if (is_known) {
    guards_.push_back(std::move(guard));
  } else {
    warn_("the export assumed this about its inputs, which cannot be checked: " + text);
  }
}

std::optional<int64_t> ShapeRules::fixed_batch_size() const {
  if (inputs_.empty() || inputs_.front().sizes.empty() ||
      !inputs_.front().sizes.front().symbol.empty()) {
    return std::nullopt;
  }
  return inputs_.front().sizes.front().offset;
}

void ShapeRules::check_input(const Input& input, const at::Tensor& tensor,
                             std::map<std::string, int64_t>& symbols) const {
  const auto misfit = [&](const auto&... rule) {
    refuse("the input \"", input.name, "\" is ", python_name(tensor.scalar_type()), " of shape ",
           tensor.sizes(), ", and the model was exported ", rule...);
  };
  if (!is_same_family(tensor.scalar_type(), input.type) ||
      tensor.dim() != std::ssize(input.sizes)) {
    misfit(
        "for ", python_name(input.type), " of ", input.sizes.size(),
        " dimensions\ncheck the order of args.inputs, or export it with an example like the data");
  }
  for (int64_t dimension = 0; dimension < tensor.dim(); ++dimension) {
    const Size& rule = input.sizes[static_cast<std::size_t>(dimension)];
    const int64_t size = tensor.size(dimension);
    const std::string place = c10::str("with dimension ", dimension);
    if (rule.symbol.empty()) {
      if (size != rule.offset) {
        misfit(place, " fixed at ", rule.offset, how_to_free(input.name, dimension));
      }
      continue;
    }
    const int64_t symbol =
        symbols.emplace(rule.symbol, (size - rule.offset) / rule.scale).first->second;
    if (const int64_t expected = (symbol * rule.scale) + rule.offset; expected != size) {
      misfit(place, " tied to other sizes, by which it would be ", expected,
             how_to_free(input.name, dimension));
    }
    if (const auto range = ranges_.find(rule.symbol);
        range != ranges_.end() &&
        (symbol < range->second.lowest || symbol > range->second.highest)) {
      const bool is_small = symbol < range->second.lowest;
      misfit(place, is_small ? " at least " : " at most ",
             ((is_small ? range->second.lowest : range->second.highest) * rule.scale) + rule.offset,
             "\nthat limit comes from its Dim, or from the model's code; export it again with an "
             "example of this size");
    }
  }
}

void ShapeRules::check_guard(const Guard& guard, std::span<const at::Tensor> tensors) const {
  std::vector<std::string> sizes;
  for (const auto& entry : guard.variables) {
    const auto [input, dimension] = entry.second;
    // The export took every free size to be at least 2, and has guards that only say so.
    if (!tensors[input].defined() || tensors[input].size(dimension) < 2) {
      return;
    }
    sizes.push_back(c10::str(inputs_[input].name, ".size(", dimension, ") is ",
                             tensors[input].size(dimension)));
  }
  const auto size_of = [&](const std::string& variable) {
    const auto [input, dimension] = guard.variables.at(variable);
    return tensors[input].size(dimension);
  };
  if (guard.condition.evaluate(size_of).toScalar().toBool()) {
    return;
  }
  const std::string problem =
      c10::str("the export assumed ", guard.text, ", and ", c10::Join(", ", sizes));
  // Most guards of this form come from PyTorch's own questions about strides, and do no harm.
  if (guard.text.find(" != ") != std::string::npos && guard.text.find('%') == std::string::npos) {
    warn_(problem + "\nif the model's code has a branch for this size, the file lacks that branch");
    return;
  }
  refuse(problem,
         "\nthe model's code takes another path for this size; export it again with an example of "
         "this size, or choose the path with torch.cond");
}

void ShapeRules::check(std::span<const at::Tensor> tensors) {
  std::vector<int64_t> given;
  for (const at::Tensor& tensor : tensors) {
    given.push_back(tensor.defined() ? -2 - static_cast<int64_t>(tensor.scalar_type()) : -1);
    if (tensor.defined()) {
      std::ranges::copy(tensor.sizes(), std::back_inserter(given));
    }
  }
  if (given == accepted_) {
    return;
  }
  std::map<std::string, int64_t> symbols;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (tensors[index].defined()) {
      check_input(inputs_.at(index), tensors[index], symbols);
    }
  }
  for (const Guard& guard : guards_) {
    check_guard(guard, tensors);
  }
  accepted_ = std::move(given);
}

}  // namespace pytorch
