#include "plugins/runtime/torch_files/torch_file.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include <cstring>

#include "plugins/common/torch_zip.h"
#include "sdk/host/error.h"

namespace trainer::torch_files {
namespace {

using common::kZipMagic;

// The number that the older format pickles first, at the protocol's own distance from the start.
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kExtra = "extra/";

std::vector<StateDict> parse_zip(std::string_view bytes) {
  common::TorchZip zip(bytes);
  if (zip.has("constants.pkl") || zip.has("archive_format")) {
    host::fail(
        "it is {}, and not a file of weights\nto train it, name it as the file of a pytorch.Model; "
        "or save its weights with torch.save(model.state_dict(), path)",
        zip.has("constants.pkl") ? "a TorchScript module" : "a program from torch.export");
  }
  std::string_view pickled = zip.text("data.pkl");
  const Pickle pickle(pickled);
  return find_state_dicts(pickle.root(),
                          [&](const std::string& key) { return zip.record("data/" + key); });
}

/// Five pickles (magic, version, system, the object, the storages' keys), then each storage as a
/// count of elements and their bytes.
std::vector<StateDict> parse_legacy(std::string_view bytes) {
  for (int header = 0; header < 3; ++header) {
    const Pickle skipped(bytes);
  }
  const Pickle pickle(bytes);
  std::map<std::string, at::ScalarType> types;
  for (const PyObject& object : pickle.objects()) {
    if (object.is == PyObject::Is::kPersistent && !object.arguments->items.empty() &&
        object.arguments->items.front()->text == "storage") {
      const StorageId id = storage_id(object);
      types[id.key] = id.type;
    }
  }
  const Pickle keys(bytes);
  TensorMap storages;
  for (const PyObject* key : keys.root().items) {
    const auto type = types.find(std::string(key->text));
    std::uint64_t count = 0;
    if (type == types.end() || bytes.size() < sizeof count) {
      host::fail("it is truncated, or lists a storage that it does not describe");
    }
    std::memcpy(&count, bytes.data(), sizeof count);
    bytes.remove_prefix(sizeof count);
    if (count > bytes.size() / c10::elementSize(type->second)) {
      host::fail("it is truncated");
    }
    const std::size_t size = count * c10::elementSize(type->second);
    storages[type->first] = host::tensor_from_bytes(bytes.substr(0, size), at::kByte);
    bytes.remove_prefix(size);
  }
  return find_state_dicts(pickle.root(), [&](const std::string& key) {
    if (!storages.contains(key)) {
      host::fail("it lacks the data of a tensor");
    }
    return storages.at(key);
  });
}

std::string zip_text(std::string_view bytes, const std::string& record) {
  common::TorchZip zip(bytes);
  return zip.has(record) ? std::string(zip.text(record)) : "";
}

template <class Read>
auto with_plain_errors(const Read& read) {
  try {
    return read();
  } catch (const common::TorchZip::Refusal& refusal) {
    host::fail("{}", refusal.what());
  } catch (const c10::Error& error) {
    const std::string_view reason = error.what_without_backtrace();
    host::fail("it is truncated or damaged, or not from torch.save ({})",
               reason.substr(0, reason.find(". ")));
  }
}

}  // namespace

bool looks_like_torch_file(std::string_view bytes) {
  return bytes.starts_with(kZipMagic) ||
         (bytes.starts_with('\x80') &&
          bytes.substr(0, 32).find(kLegacyMagic) != std::string_view::npos);
}

std::vector<StateDict> parse_torch_file(std::string_view bytes) {
  return with_plain_errors(
      [&] { return bytes.starts_with(kZipMagic) ? parse_zip(bytes) : parse_legacy(bytes); });
}

std::string torch_file_metadata(std::string_view bytes, const std::string& name) {
  return with_plain_errors([&] {
    return bytes.starts_with(kZipMagic) ? zip_text(bytes, std::string(kExtra) + name) : "";
  });
}

void write_torch_file(const TensorMap& tensors, const host::ByteWriter& write,
                      const host::Metadata& metadata) {
  const c10::Dict<std::string, at::Tensor> dict;
  for (const auto& [name, tensor] : tensors) {
    dict.insert(name, tensor);
  }
  // torch::pickle_save would tag the dict with a call that weights_only refuses.
  std::string pickled;
  torch::jit::Pickler pickler([&](const char* data, size_t size) { pickled.append(data, size); },
                              nullptr, nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(dict);
  pickler.stop();

  // The zip writer is C code, which no exception may pass through.
  std::exception_ptr problem;
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* data, size_t size) {
    try {
      if (!problem) {
        write({static_cast<const char*>(data), size});
      }
    } catch (...) {
      problem = std::current_exception();
    }
    return size;
  });
  zip.writeRecord("data.pkl", pickled.data(), pickled.size());
  for (std::size_t key = 0; const at::Tensor& tensor : pickler.tensorData()) {
    zip.writeRecord(fmt::format("data/{}", key++), tensor.storage().data(),
                    tensor.storage().nbytes());
  }
  for (const auto& [name, text] : metadata) {
    zip.writeRecord(std::string(kExtra) + name, text.data(), text.size());
  }
  zip.writeEndOfFile();
  if (problem) {
    std::rethrow_exception(problem);
  }
}

}  // namespace trainer::torch_files
