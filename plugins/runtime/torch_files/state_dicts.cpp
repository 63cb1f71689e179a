#include "plugins/runtime/torch_files/state_dicts.h"

#include <ATen/ATen.h>

#include <array>

#include "sdk/host/error.h"

namespace trainer::torch_files {
namespace {

using Is = PyObject::Is;

/// The names in the module `torch`: storage classes, and the types that have none.
constexpr auto kTypes = std::to_array<std::pair<std::string_view, at::ScalarType>>({
    {"DoubleStorage", at::kDouble},
    {"FloatStorage", at::kFloat},
    {"HalfStorage", at::kHalf},
    {"BFloat16Storage", at::kBFloat16},
    {"LongStorage", at::kLong},
    {"IntStorage", at::kInt},
    {"ShortStorage", at::kShort},
    {"CharStorage", at::kChar},
    {"ByteStorage", at::kByte},
    {"BoolStorage", at::kBool},
    {"ComplexFloatStorage", at::kComplexFloat},
    {"ComplexDoubleStorage", at::kComplexDouble},
    {"UntypedStorage", at::kByte},
    {"uint16", at::kUInt16},
    {"uint32", at::kUInt32},
    {"uint64", at::kUInt64},
    {"float8_e4m3fn", at::kFloat8_e4m3fn},
    {"float8_e5m2", at::kFloat8_e5m2},
});

const PyObject& item(const PyObject* sequence, std::size_t index, Is expected) {
  if (sequence == nullptr || index >= sequence->items.size() ||
      sequence->items[index]->is != expected) {
    host::fail("it describes a tensor in a way that torch.save does not");
  }
  return *sequence->items[index];
}

at::ScalarType type_named(const PyObject& global) {
  for (const auto& [name, type] : kTypes) {
    if (name == global.name) {
      return type;
    }
  }
  host::fail("it holds a tensor of the type {}, which is not supported",
             global.name.substr(0, 100));
}

std::vector<std::int64_t> integers(const PyObject& sequence) {
  std::vector<std::int64_t> values;
  // One too many is enough for checked_numel to refuse it.
  for (std::size_t index = 0; index < std::min(sequence.items.size(), host::kMaxDimensions + 1);
       ++index) {
    values.push_back(item(&sequence, index, Is::kInteger).integer);
  }
  return values;
}

bool calls(const PyObject& object, std::string_view module, std::string_view name_prefix) {
  return object.is == Is::kCall && object.function->text == module &&
         object.function->name.starts_with(name_prefix);
}

/// C++'s torch::pickle_save wraps each dict in a call that only records its type.
const PyObject& untagged(const PyObject* object) {
  const bool tagged = calls(*object, "torch.jit._pickle", "restore_type_tag") &&
                      object->arguments != nullptr && !object->arguments->items.empty();
  return tagged ? *object->arguments->items.front() : *object;
}

class Finder {
 public:
  explicit Finder(const std::function<at::Tensor(const std::string&)>& storage)
      : storage_(&storage) {}

  TensorMap visit(const PyObject& dict, const std::string& path) {
    if (std::ssize(open_) > kMaxDictDepth) {
      host::fail("its dicts are nested more than {} deep", kMaxDictDepth);
    }
    open_.push_back(&dict);
    TensorMap tensors;
    for (std::size_t at = 0; at + 1 < dict.items.size(); at += 2) {
      const PyObject& key = *dict.items[at];
      const PyObject& value = untagged(dict.items[at + 1]);
      spend(key.text.size() + path.size());
      if (key.is != Is::kText || std::ranges::count(open_, &value) > 0) {
        continue;
      }
      const std::string name(key.text);
      if (const at::Tensor tensor = to_tensor(value); tensor.defined()) {
        tensors[name] = tensor;
      } else if (value.is == Is::kDict || value.is == Is::kCall) {
        for (const auto& inner : visit(value, path.empty() ? name : c10::str(path, ".", name))) {
          spend(name.size() + inner.first.size());
          tensors[c10::str(name, ".", inner.first)] = inner.second;
        }
      }
    }
    open_.pop_back();
    if (!tensors.empty()) {
      found.push_back({.path = path, .tensors = tensors});
    }
    return tensors;
  }

  std::vector<StateDict> found;

 private:
  /// A few shared dicts can describe billions of names, so the work itself has a limit.
  void spend(std::size_t name_bytes) {
    constexpr std::size_t kBytesPerEntry = 128;
    spent_ += name_bytes + kBytesPerEntry;
    if (spent_ > kMaxNameBytes) {
      host::fail("its entries are past the limit of {} MiB", kMaxNameBytes >> 20U);
    }
  }

  at::Tensor to_tensor(const PyObject& object) const {
    const PyObject* call = &object;
    if (calls(*call, "torch._utils", "_rebuild_parameter")) {
      call = &item(call->arguments, 0, Is::kCall);
    }
    if (calls(*call, "torch._utils", "_rebuild_tensor")) {
      return rebuild(call->arguments, call->function->name == "_rebuild_tensor_v3");
    }
    // A tensor with attributes: (function, type, its arguments, state).
    if (calls(*call, "torch._tensor", "_rebuild_from_type")) {
      const std::string_view function = item(call->arguments, 0, Is::kGlobal).name;
      if (function.starts_with("_rebuild_tensor")) {
        return rebuild(&item(call->arguments, 2, Is::kSequence), function == "_rebuild_tensor_v3");
      }
    }
    return {};
  }

  /// From (storage, offset, shape, strides, requires_grad, hooks[, type]).
  at::Tensor rebuild(const PyObject* arguments, bool names_type) const {
    const StorageId id = storage_id(item(arguments, 0, Is::kPersistent));
    const at::ScalarType type = names_type ? type_named(item(arguments, 6, Is::kGlobal)) : id.type;
    const std::int64_t offset = item(arguments, 1, Is::kInteger).integer;
    const auto shape = integers(item(arguments, 2, Is::kSequence));
    const auto strides = integers(item(arguments, 3, Is::kSequence));
    if (host::checked_numel(shape) == 0) {
      return at::empty(shape, type);
    }
    const at::Tensor bytes = (*storage_)(id.key);
    std::int64_t room = (bytes.numel() / static_cast<std::int64_t>(c10::elementSize(type))) - 1;
    bool fits = strides.size() == shape.size() && offset >= 0 && offset <= room;
    room -= fits ? offset : 0;
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
      fits = strides[axis] >= 0 && (shape[axis] == 1 || strides[axis] <= room / (shape[axis] - 1));
      room -= fits ? strides[axis] * (shape[axis] - 1) : 0;
    }
    if (!fits) {
      host::fail("a tensor reaches outside its storage");
    }
    return at::empty({0}, type).set_(bytes.storage(), offset, shape, strides);
  }

  const std::function<at::Tensor(const std::string&)>* storage_;
  std::vector<const PyObject*> open_;
  std::size_t spent_ = 0;
};

}  // namespace

StorageId storage_id(const PyObject& persistent) {
  // ("storage", class, key, device, length)
  constexpr std::size_t kMaxKeyBytes = 256;
  return {.key = std::string(item(persistent.arguments, 2, Is::kText).text.substr(0, kMaxKeyBytes)),
          .type = type_named(item(persistent.arguments, 1, Is::kGlobal))};
}

std::vector<StateDict> find_state_dicts(
    const PyObject& root, const std::function<at::Tensor(const std::string&)>& storage) {
  Finder finder(storage);
  if (root.is == Is::kDict || root.is == Is::kCall) {
    finder.visit(untagged(&root), "");
  }
  if (finder.found.empty()) {
    host::fail("it holds no dict of tensors; save one with torch.save(model.state_dict(), path)");
  }
  return std::move(finder.found);
}

}  // namespace trainer::torch_files
