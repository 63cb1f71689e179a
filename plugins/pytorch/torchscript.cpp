// Runs the file of torch.jit.save, whether the module was scripted or traced.

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_iterator.h>
#include <torch/csrc/jit/serialization/import.h>

#include <ranges>

#include "archive.h"
#include "mode_flags.h"
#include "refuse.h"

namespace pytorch {
namespace {

namespace jit = torch::jit;

/// Loading already runs code, so this looks at the source. Returns its checksum.
int64_t check_code(Archive& archive) {
  uLong checksum = 0;
  for (const std::string& name : archive.zip.names()) {
    if (!name.starts_with("code/") || !name.ends_with(".py")) {
      continue;
    }
    const std::string_view code = archive.zip.text(name);
    for (const char* call : {"torch.save(", "aten.save(", ".from_file("}) {
      if (code.find(call) != std::string_view::npos) {
        refuse("its ", name, " calls ", call,
               "), which opens a file\nload the data in Python, "
               "register it as a buffer, and save the model again");
      }
    }
    if (code.find("def __setstate__") != std::string_view::npos) {
      refuse("its ", name,
             " has a __setstate__, which would run while the file is unpickled\n"
             "export the model with trainer_cpp.export(model, example, file) instead");
    }
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(code.data()), code.size());
  }
  return static_cast<int64_t>(checksum);
}

std::vector<jit::Node*> nodes_of(std::shared_ptr<jit::Graph> graph) {
  std::vector<jit::Node*> nodes;
  jit::DepthFirstGraphNodeIterator walk(graph);
  for (jit::Node* node = walk.next(); node != nullptr; node = walk.next()) {
    nodes.push_back(node);
  }
  return nodes;
}

/// A module's parameter or buffer.
struct Attribute {
  jit::Module owner;
  std::string key;
  Weight weight;
};

std::vector<Attribute> attributes_of(const jit::Module& root) {
  std::vector<Attribute> all;
  for (const jit::NameModule& module : root.named_modules()) {
    const std::string prefix = module.name.empty() ? "" : module.name + ".";
    const auto add = [&](const jit::NameTensor& tensor, Weight::Role role) {
      all.push_back({.owner = module.value,
                     .key = tensor.name,
                     .weight = {.name = prefix + tensor.name,
                                .value = tensor.value,
                                .role = role,
                                .may_change = role == Weight::Role::kBuffer}});
    };
    for (const jit::NameTensor& tensor : module.value.named_parameters(/*recurse=*/false)) {
      add(tensor, Weight::Role::kParameter);
    }
    for (const jit::NameTensor& tensor : module.value.named_buffers(/*recurse=*/false)) {
      add(tensor, Weight::Role::kBuffer);
    }
  }
  return all;
}

void flatten(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isTensor()) {
    tensors.push_back(value.toTensor());
  } else if (value.isTuple() || value.isList()) {
    for (const c10::IValue& item :
         value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
      flatten(item, tensors);
    }
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      flatten(entry.value(), tensors);
    }
  }
}

/// A loaded module, with a forward() of its own that can be changed.
class Script {
 public:
  Script(Archive& archive, at::Device device, bool training) {
    reading(archive.path, [&] {
      fingerprint = check_code(archive);
      module = jit::load(archive.path.string(), device, /*load_debug_files=*/false);
      module.train(training);
      attributes = attributes_of(module);
      if (!module.find_method("forward")) {
        refuse("the module has no forward()");
      }
      graph = module.get_method("forward").graph()->copy();
      jit::Inline(*graph);
    });
    for (jit::Node* node : nodes_of(graph)) {
      if (node->kind() == c10::prim::Constant &&
          node->output()->type()->kind() == c10::TypeKind::DeviceObjType) {
        node->s_(c10::attr::value, device.str());
      }
    }
  }

  /// Takes the parameters and buffers of `other`.
  void share_weights(const Script& other) {
    std::map<const void*, at::Tensor> replacements;
    for (Attribute& own : attributes) {
      const auto same = std::ranges::find(other.attributes, own.weight.name,
                                          [](const Attribute& entry) { return entry.weight.name; });
      if (same == other.attributes.end() ||
          same->weight.value.sizes() != own.weight.value.sizes()) {
        refuse("it is not the same model as args.file, which has no ", own.weight.name,
               " of shape ", own.weight.value.sizes());
      }
      replacements[own.weight.value.unsafeGetTensorImpl()] = same->weight.value;
      own.weight.value = same->weight.value;
    }
    // An RNN keeps its weights in a list too.
    const auto replaced = [&](const c10::IValue& value) -> c10::IValue {
      const auto found =
          value.isTensor() ? replacements.find(value.unsafeToTensorImpl()) : replacements.end();
      return found == replacements.end() ? value : found->second;
    };
    for (jit::Module owner : module.modules()) {
      for (const jit::NameValue& entry : owner.named_attributes(/*recurse=*/false)) {
        if (entry.value.isList()) {
          const c10::impl::GenericList list = entry.value.toList();
          for (std::size_t index = 0; index < list.size(); ++index) {
            list.set(index, replaced(list.get(index)));
          }
        } else if (entry.value.isTensor()) {
          owner.setattr(entry.name, replaced(entry.value));
        }
      }
    }
  }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs, bool keeps_changes) {
    const auto& arguments = module.get_method("forward").function().getSchema().arguments();
    jit::Stack stack = {module._ivalue()};
    std::ranges::copy(inputs, std::back_inserter(stack));
    while (stack.size() < arguments.size()) {
      stack.push_back(arguments[stack.size()].default_value().value());
    }
    for (Attribute& entry : attributes) {
      if (!keeps_changes && entry.weight.role == Weight::Role::kBuffer) {
        entry.owner.setattr(entry.key, entry.weight.value.clone());
      }
    }
    const auto restore = c10::make_scope_exit([&] {
      for (Attribute& entry : attributes) {
        entry.owner.setattr(entry.key, entry.weight.value);
      }
    });
    // The optimizer changes the graph after a few calls, and a resumed run would round differently.
    const jit::GraphOptimizerEnabledGuard plain(false);
    if (!function_) {
      function_ = std::make_unique<jit::GraphFunction>("forward", graph, nullptr);
    }
    function_->run(stack);
    // After `self.mean = mean`, the host still holds the old tensor.
    for (const Attribute& entry : attributes) {
      if (const at::Tensor now = entry.owner.attr(entry.key).toTensor();
          keeps_changes && !now.is_same(entry.weight.value)) {
        entry.weight.value.variable_data().copy_(now.detach());
      }
    }
    std::vector<at::Tensor> results;
    flatten(stack.at(0), results);
    return results;
  }

  jit::Module module;
  std::shared_ptr<jit::Graph> graph;
  std::vector<Attribute> attributes;
  int64_t fingerprint = 0;

 private:
  std::unique_ptr<jit::GraphFunction> function_;
};

/// A trace has the mode that it was made in as constants. Scripted code reads `self.training`.
void switch_trace_to_evaluation(Script& script, const Warn& warn) {
  const std::vector<jit::Node*> nodes = nodes_of(script.graph);
  if (std::ranges::any_of(nodes, [](const jit::Node* node) {
        return node->kind() == c10::prim::GetAttr && node->s(c10::attr::name) == "training";
      })) {
    return;
  }
  int in_training = 0;
  int in_evaluation = 0;
  for (jit::Node* node : nodes) {
    const c10::FunctionSchema* schema = node->maybeSchema();
    if (schema == nullptr) {
      continue;
    }
    const auto constant = [&](std::size_t index) { return jit::toIValue(node->input(index)); };
    const auto op = c10::Dispatcher::singleton().findSchema(schema->operator_name());
    if (const auto flag = find_mode_flag(*schema, constant)) {
      ++(constant(flag->index) == flag->in_evaluation ? in_evaluation : in_training);
      const jit::WithInsertPoint here(node);
      node->replaceInput(flag->index, script.graph->insertConstant(flag->in_evaluation));
    } else if (op && op->hasTag(at::Tag::nondeterministic_seeded) &&
               !schema->argumentIndexWithName("train") &&
               !schema->argumentIndexWithName("dropout_p")) {
      warn(c10::str(
          "validation may differ from model.eval(), since the model draws random numbers with ",
          schema->name(), ", and the file does not show whether it does so only in training\n",
          kHowToAddEvaluation));
    }
  }
  if (in_training == 0 && in_evaluation > 0) {
    warn(kWasInEvaluationMode);
  }
}

/// Only buffers are saved, and shared between the two modes.
void warn_of_changing_attributes(const Script& script, const Warn& warn) {
  for (const jit::Node* node : nodes_of(script.graph)) {
    if (node->kind() == c10::prim::SetAttr &&
        std::ranges::count(script.attributes, node->s(c10::attr::name), &Attribute::key) == 0) {
      warn("the model changes its attribute " + node->s(c10::attr::name) +
           ", which neither validation nor a checkpoint will have\nif its results depend on that, "
           "make it a buffer");
    }
  }
}

class TorchScript : public Imported {
 public:
  TorchScript(Archive& training, Archive* evaluation, const Source& source)
      : training_(training, source.device, /*training=*/true),
        evaluation_(evaluation == nullptr ? training : *evaluation, source.device,
                    /*training=*/false) {
    reading(source.eval_file.value_or(source.file), [&] { evaluation_.share_weights(training_); });
    if (evaluation == nullptr) {
      switch_trace_to_evaluation(evaluation_, source.warn);
    }
    for (const Attribute& entry : training_.attributes) {
      weights.push_back(entry.weight);
    }
    const auto& arguments =
        training_.module.get_method("forward").function().getSchema().arguments();
    for (const c10::Argument& argument : arguments | std::views::drop(1)) {
      if (c10::TensorType::get()->isSubtypeOf(argument.type())) {
        input_names.push_back(argument.name());
        optional_inputs += argument.default_value() ? 1 : 0;
      } else if (argument.default_value()) {
        break;
      } else {
        refuse(source.file.string(), ": forward() takes ", argument.name(), " as ",
               argument.type()->repr_str(),
               ", and TorchScript can only be given tensors\nexport the model with "
               "trainer_cpp.export(model, example, file) instead");
      }
    }
    fingerprint = training_.fingerprint;
    warn_of_changing_attributes(training_, source.warn);
  }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs, bool training) override {
    if (!std::ranges::all_of(inputs, &at::Tensor::defined)) {
      return {at::Tensor()};
    }
    return (training ? training_ : evaluation_).run(inputs, /*keeps_changes=*/training);
  }

 private:
  Script training_;
  Script evaluation_;
};

}  // namespace

std::unique_ptr<Imported> open_torchscript(Archive& training, Archive* evaluation,
                                           const Imported::Source& source) {
  return std::make_unique<TorchScript>(training, evaluation, source);
}

}  // namespace pytorch
