#include "plugins/runtime/torch_files/torch_file.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>
#include <zlib.h>

#include <cstring>

#include "sdk/host/error.h"

namespace trainer::torch_files {
namespace {

constexpr std::string_view kZipMagic = "PK\x03\x04";
// The number that the older format pickles first, at the protocol's own distance from the start.
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kExtra = "extra/";
/// torch.save does not compress, but people zip its files again.
constexpr std::size_t kMaxInflation = 16;

class BytesAdapter : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit BytesAdapter(std::string_view bytes) : bytes_(bytes) {}
  size_t size() const override { return bytes_.size(); }
  size_t read(uint64_t position, void* buffer, size_t count, const char* /*what*/) const override {
    return position > bytes_.size() ? 0 : bytes_.copy(static_cast<char*>(buffer), count, position);
  }

 private:
  std::string_view bytes_;
};

/// LibTorch's reader ignores checksums. torch.save puts one right after each record, or a zero if
/// it was told not to compute them.
void check_record(std::string_view record, std::string_view after) {
  constexpr std::string_view kDescriptor = "PK\x07\x08";
  std::uint32_t saved = 0;
  if (after.starts_with(kDescriptor)) {
    after.copy(reinterpret_cast<char*>(&saved), sizeof saved, kDescriptor.size());
  }
  if (saved != 0 &&
      saved != crc32_z(0, reinterpret_cast<const Bytef*>(record.data()), record.size())) {
    host::fail("it is damaged: a record does not match its checksum");
  }
}

std::vector<StateDict> parse_zip(std::string_view bytes) {
  caffe2::serialize::PyTorchStreamReader zip(std::make_shared<BytesAdapter>(bytes));
  std::size_t allowance = bytes.size() * kMaxInflation;
  TensorMap records;
  const auto record = [&](const std::string& name) {
    if (!records.contains(name)) {
      const std::size_t size = zip.getRecordSize(name);
      if (size > allowance) {
        host::fail("it unpacks to more than {} times its size", kMaxInflation);
      }
      allowance -= size;
      const at::Tensor data = at::empty({static_cast<std::int64_t>(size)}, at::kByte);
      if (size > 0) {
        zip.getRecord(name, data.data_ptr(), size);
        check_record(host::bytes_of(data),
                     bytes.substr(std::min(zip.getRecordOffset(name) + size, bytes.size())));
      }
      records[name] = data;
    }
    return records.at(name);
  };
  if (zip.hasRecord("constants.pkl")) {
    host::fail(
        "it is a TorchScript module; save its weights with torch.save(model.state_dict(), path)");
  }
  if (zip.hasRecord("byteorder") && host::bytes_of(record("byteorder")) != "little") {
    host::fail("it was saved on a big-endian machine");
  }
  std::string_view pickled = host::bytes_of(record("data.pkl"));
  const Pickle pickle(pickled);
  return find_state_dicts(pickle.root(),
                          [&](const std::string& key) { return record("data/" + key); });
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
  caffe2::serialize::PyTorchStreamReader zip(std::make_shared<BytesAdapter>(bytes));
  if (!zip.hasRecord(record) || zip.getRecordSize(record) > bytes.size()) {
    return "";
  }
  const auto [data, size] = zip.getRecord(record);
  return {static_cast<const char*>(data.get()), size};
}

template <class Read>
auto with_plain_errors(const Read& read) {
  try {
    return read();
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
