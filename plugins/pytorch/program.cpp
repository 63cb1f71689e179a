#include "program.h"

#include <ATen/ATen.h>
#include <torch/version.h>

#include "graph_reader.h"
#include "refuse.h"

namespace pytorch {
namespace {

constexpr const char* kExportAgain = "export the model again with torch " TORCH_VERSION;

Json read_json(const Records& records, const std::string& name) {
  constexpr std::size_t kMaxBytes = std::size_t{256} << 20U;
  const at::Tensor bytes = records(name);
  if (!bytes.defined()) {
    refuse("it has no ", name,
           ", so it is from a torch before 2.9, or not from torch.export.save\n", kExportAgain);
  }
  if (bytes.nbytes() > kMaxBytes) {
    refuse("its ", name, " is past the limit of ", kMaxBytes >> 20U, " MiB");
  }
  const auto* first = static_cast<const char*>(bytes.const_data_ptr());
  return Json::parse(first, first + bytes.nbytes());
}

void check_schema(const Json& program, const Warn& warn) {
  const int64_t major = integer_of(program.at("schema_version").at("major"));
  const int64_t minor = integer_of(program.at("schema_version").at("minor"));
  const std::string problem =
      c10::str("torch ", program.contains("torch_version") ? text_of(program["torch_version"]) : "",
               " wrote it with schema ", major, ".", minor, ", and this trainer knows schema ",
               kSchemaMajor, " up to ", kSchemaMajor, ".", kSchemaMinor);
  if (major != kSchemaMajor) {
    refuse(problem, "\n", kExportAgain,
           ": torch.export.save(torch.export.export(model, example), file)");
  }
  if (minor > kSchemaMinor) {
    warn(c10::str(problem, "\nif the file is refused, ", kExportAgain));
  }
}

/// The parameters, buffers and constants of a file.
class Tensors {
 public:
  Tensors(const Records& records, at::Device device, const Program* same)
      : records_(&records),
        device_(device),
        weights_(read_json(records, "data/weights/model_weights_config.json")),
        constants_(read_json(records, "data/constants/model_constants_config.json")) {
    if (same != nullptr) {
      shared_.emplace();
      for (const auto& entry : same->weights) {
        (*shared_)[entry.second.name] = entry.second.value;
      }
    }
  }

  Weight load(const std::string& name, Weight::Role role) {
    constexpr std::size_t kMaxNameBytes = 1024;
    if (name.size() > kMaxNameBytes) {
      refuse("the name of a weight is past the limit of ", kMaxNameBytes, " bytes");
    }
    const bool in_state_dict = role == Weight::Role::kParameter || role == Weight::Role::kBuffer;
    const Json& payload = (in_state_dict ? weights_ : constants_).at("config").at(name);
    if (payload.at("use_pickle").get<bool>()) {
      refuse(name,
             " is stored as a pickle, which is never run; that is how a subclass of Tensor is "
             "saved\nmake it a plain tensor, and export the model again");
    }
    const Layout layout(payload.at("tensor_meta"));
    if (shared_ &&
        (in_state_dict || (role != Weight::Role::kConstant && shared_->contains(name)))) {
      const at::Tensor& known = (*shared_)[name];
      if (!known.defined() || known.sizes() != layout.sizes || known.scalar_type() != layout.type) {
        refuse("it is not the same model as args.file, which has no ", name, " of shape ",
               at::IntArrayRef(layout.sizes), " and this dtype");
      }
      return {.name = name, .value = known, .role = role};
    }
    const std::string record =
        (in_state_dict ? "data/weights/" : "data/constants/") + text_of(payload.at("path_name"));
    // Tied weights have one record, and so have all weights without elements.
    at::Tensor& tensor = loaded_[{record, layout, layout.is_empty() ? name : ""}];
    if (!tensor.defined()) {
      tensor = read(name, record, layout).to(device_);
      tensor.set_requires_grad(role == Weight::Role::kParameter &&
                               payload["tensor_meta"].at("requires_grad").get<bool>());
    }
    return {.name = name, .value = tensor, .role = role};
  }

 private:
  struct Layout {
    explicit Layout(const Json& meta)
        : type(scalar_type_of(meta.at("dtype"))),
          offset(integer_of(meta.at("storage_offset").at("as_int"))) {
      for (const auto& [key, numbers] : {std::pair{"sizes", &sizes}, {"strides", &strides}}) {
        for (const Json& number : list_of(meta.at(key))) {
          numbers->push_back(integer_of(number.at("as_int")));
        }
      }
    }
    bool is_empty() const { return std::ranges::count(sizes, 0) > 0; }
    auto operator<=>(const Layout&) const = default;

    at::ScalarType type;
    int64_t offset;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
  };

  at::Tensor read(const std::string& name, const std::string& record, const Layout& layout) const {
    if (layout.is_empty()) {
      return at::empty(layout.sizes, layout.type);
    }
    const at::Tensor bytes = (*records_)(record);
    if (!bytes.defined() || bytes.numel() == 0) {
      refuse("it has no values for ", name,
             "\nexport a model that has real weights, and not one on the meta device");
    }
    return bytes.view(layout.type)
        .as_strided(layout.sizes, layout.strides, layout.offset)
        .variable_data();
  }

  const Records* records_;
  at::Device device_;
  Json weights_;
  Json constants_;
  std::optional<std::map<std::string, at::Tensor>> shared_;
  std::map<std::tuple<std::string, Layout, std::string>, at::Tensor> loaded_;
};

/// The kind of device that the first input was on.
std::string exported_on(const Json& graph, const std::vector<std::string>& inputs) {
  const Json& tensors = graph.at("tensor_values");
  return inputs.empty() ? "cpu" : text_of(tensors.at(inputs.front()).at("device").at("type"));
}

}  // namespace

Program::Program(const Records& records, at::Device device, const Warn& warn, const Program* same) {
  using Role = Weight::Role;
  const Json json = read_json(records, "models/model.json");
  check_schema(json, warn);
  if (same == nullptr && json.contains("verifiers") && json["verifiers"] == Json::array({"ATEN"})) {
    warn(
        "it has been through run_decompositions(), which drops detach() and no_grad(), so "
        "gradients "
        "will pass through them\nif the model has either, export it without that call");
  }
  const Json& module = json.at("graph_module");
  Tensors tensors(records, device, same);
  Slot slot = 0;
  for (const Json& entry : list_of(module.at("signature").at("input_specs"))) {
    const Union spec(entry);
    const auto load = [&](const char* key, Role role) {
      weights.emplace(slot, tensors.load(text_of(spec.value.at(key)), role));
    };
    if (spec.kind == "parameter") {
      load("parameter_name", Role::kParameter);
    } else if (spec.kind == "buffer") {
      load("buffer_name",
           spec.value.at("persistent").get<bool>() ? Role::kBuffer : Role::kTransientBuffer);
    } else if (spec.kind == "tensor_constant") {
      load("tensor_constant_name", Role::kConstant);
    } else if (spec.kind == "user_input" && spec.value.at("arg").contains("as_tensor")) {
      inputs.push_back(slot);
      input_names.push_back(text_of(spec.value["arg"]["as_tensor"].at("name")));
    } else if (spec.kind != "constant_input") {
      refuse("the model's input number ", inputs.size() + 1, " is a ",
             spec.kind == "user_input" ? "free number" : spec.kind,
             ", and only tensors and constants are supported\nmake it one of those, and export the "
             "model again");
    }
    ++slot;
  }
  graph =
      read_graph(module.at("graph"),
                 {.exported_on = exported_on(module.at("graph"), input_names), .runs_on = device});
  if (graph.inputs != slot) {
    refuse("it is damaged: its graph and its signature have different inputs");
  }
  read_outputs(module.at("signature").at("output_specs"));
  shapes = ShapeRules(json, input_names, warn);
}

void Program::read_outputs(const Json& specs) {
  std::vector<Operand> results;
  std::vector<Operand> new_values;
  for (std::size_t index = 0; const Json& entry : list_of(specs)) {
    const Union spec(entry);
    const Operand& output = graph.outputs.at(index++);
    if (spec.kind == "user_output" || spec.kind == "loss_output") {
      if (spec.kind == "loss_output" || spec.value.at("arg").contains("as_tensor")) {
        results.push_back(output);
      }
    } else if (spec.kind == "buffer_mutation" || spec.kind == "parameter_mutation") {
      const std::string& name =
          text_of(spec.value.at(spec.kind == "buffer_mutation" ? "buffer_name" : "parameter_name"));
      const auto weight = std::ranges::find(
          weights, name,
          [](const auto& candidate) -> const std::string& { return candidate.second.name; });
      if (weight == weights.end()) {
        refuse("it is damaged: it changes ", name, ", which it does not have");
      }
      assigned.push_back(weight->first);
      new_values.push_back(output);
    } else if (spec.kind != "user_input_mutation") {
      refuse("it has an output of the kind ", spec.kind,
             "\nexport the forward pass alone, with torch.export.export(model, example)");
    }
  }
  // Without run_decompositions(), an assignment is a copy_ at the graph's end.
  while (!graph.nodes.empty()) {
    const Node& last = graph.nodes.back();
    const auto target =
        last.target == "aten.copy_.default" ? last.inputs.front().slot : std::nullopt;
    const auto is_result = [&](const Operand& operand) {
      return operand.slot && std::ranges::count(last.outputs, operand.slot) > 0;
    };
    if (!target || !weights.contains(*target) || std::ranges::any_of(results, is_result) ||
        std::ranges::any_of(new_values, is_result) || std::ranges::count(assigned, *target) > 0) {
      break;
    }
    assigned.push_back(*target);
    new_values.push_back(last.inputs.at(1));
    graph.nodes.pop_back();
  }
  graph.outputs = std::move(results);
  std::ranges::move(new_values, std::back_inserter(graph.outputs));
}

}  // namespace pytorch
