#include "array.h"

#include <ATen/ATen.h>

#include "../../common/file_type.h"
#include "../../common/npy_header.h"
#include "../refuse.h"
#include "../whole_batches.h"

namespace data {
namespace {

class HeldArray : public Array {
 public:
  HeldArray(std::shared_ptr<const char> memory, const Layout& layout)
      : Array(layout), memory_(std::move(memory)), bytes_(layout.view_bytes(memory_.get())) {
    if (!bytes_.is_contiguous() && layout.bytes() <= kMaxHeldBytes) {
      bytes_ = bytes_.contiguous();
      memory_.reset();
    }
  }

 protected:
  at::Tensor bytes_of(std::span<const int64_t> rows) const override {
    if (!bytes_.is_contiguous()) {
      // index_select would first copy all of an array in Fortran's order.
      return bytes_.index({as_tensor(rows)}).contiguous();
    }
    const at::Tensor bytes = at::empty({std::ssize(rows), row_bytes()}, at::kByte);
    const auto* first = bytes_.const_data_ptr<uint8_t>();
    auto* target = bytes.data_ptr<uint8_t>();
    for (const int64_t row : rows) {
      target = std::copy_n(first + (row * row_bytes()), row_bytes(), target);
    }
    return bytes;
  }

 private:
  std::shared_ptr<const char> memory_;
  at::Tensor bytes_;
};

/// A system call for each row would take longer than copying a small one, so the file is mapped.
class MappedArray : public HeldArray {
 public:
  MappedArray(std::unique_ptr<InputFile> file, const Layout& layout)
      : HeldArray(file->map(/*reads_ahead=*/has_large_rows(layout)), layout),
        file_(std::move(file)) {}

 protected:
  at::Tensor bytes_of(std::span<const int64_t> rows) const override {
    file_->require_whole();
    return HeldArray::bytes_of(rows);
  }

 private:
  /// The system reads ahead around each page that it lacks, which for small rows is wasted.
  static bool has_large_rows(const Layout& layout) {
    constexpr int64_t kLargeRow = 65536;
    return !layout.fortran_order && layout.bytes() / layout.shape.front() >= kLargeRow;
  }

  std::unique_ptr<InputFile> file_;
};

std::unique_ptr<Array> open_safetensors(const fs::path& file, std::string_view header,
                                        const ArrayKey& wanted) {
  const auto entries = safetensors_entries(header);
  std::vector<std::string> keys(entries.size());
  std::ranges::transform(entries, keys.begin(), [](const auto& entry) { return entry.first; });
  return stored_array(file, safetensors_layout(header, entries.at(wanted.among(keys))));
}

}  // namespace

Array::Array(Layout layout) : layout_(std::move(layout)) {
  if (layout_.shape.empty() || layout_.bytes() == 0) {
    refuse("its shape is ", c10::IntArrayRef(layout_.shape), ", so it has no ",
           layout_.shape.empty() ? "dimension of samples" : "values");
  }
  row_bytes_ = layout_.bytes() / size();
}

std::string ArrayKey::among(const std::vector<std::string>& keys) const {
  const std::string plain = key.starts_with('/') ? key.substr(1) : key;
  const std::string& sought = key.empty() ? name : plain;
  if (std::ranges::count(keys, sought) > 0) {
    return sought;
  }
  if (may_differ && std::ranges::count(keys, name) > 0) {
    return name;
  }
  if (keys.size() != 1 || has_siblings || (!key.empty() && !may_differ)) {
    refuse(key.empty() ? "say with key which of its arrays is " + in_quotes(name)
                       : "it has no array " + in_quotes(key),
           "; it has ", listed(keys));
  }
  return keys.front();
}

std::shared_ptr<char> allocate(int64_t bytes) {
  const at::Tensor memory = at::empty({bytes}, at::kByte);
  return {static_cast<char*>(memory.data_ptr()), [memory](char* /*start*/) {}};
}

std::unique_ptr<Array> held_array(std::shared_ptr<const char> bytes, const Layout& layout) {
  return std::make_unique<HeldArray>(std::move(bytes), layout);
}

std::unique_ptr<Array> stored_array(const fs::path& file, const Layout& layout) {
  auto input = std::make_unique<InputFile>(file);
  layout.require_within(input->size());
  if (layout.bytes() <= kMaxHeldBytes) {
    const std::shared_ptr<char> bytes = allocate(layout.bytes());
    input->read(layout.offset, layout.bytes(), bytes.get());
    Layout moved = layout;
    moved.offset = 0;
    return held_array(bytes, moved);
  }
  return std::make_unique<MappedArray>(std::move(input), layout);
}

std::unique_ptr<Array> open_array(const fs::path& file, const ArrayKey& wanted) {
  const InputFile input(file);
  const std::string start = input.text(0, 65536);
  if (start.starts_with(common::kNumpyMagic)) {
    if (wanted.has_siblings) {
      refuse("it holds one array, and the model takes several; put them into one npz file");
    }
    const Layout layout = npy_layout(start);
    if (const int64_t rest = input.size() - layout.offset - layout.bytes(); rest > 0) {
      refuse("it has ", rest, " bytes after its array of the shape ",
             c10::IntArrayRef(layout.shape),
             ", as when numpy.save was called several times on one file\nsave one array");
    }
    return stored_array(file, layout);
  }
  if (const int64_t size = safetensors_header_size(start); size > 0) {
    return open_safetensors(file, input.text(0, size), wanted);
  }
  if (start.starts_with("PK")) {
    return open_npz(file, wanted);
  }
  if (auto array = open_hdf5(file, wanted)) {
    return array;
  }
  refuse("it is not an npy, npz, safetensors or HDF5 file", common::real_type_of(file));
}

}  // namespace data
