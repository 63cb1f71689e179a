#include "../../common/npy_header.h"
#include "../archive.h"
#include "array.h"

namespace data {
namespace {

std::vector<std::string> arrays_in(const fs::path& file) {
  std::vector<std::string> keys;
  for (Archive zip(file, archive_read_support_format_zip_seekable); zip.next();) {
    const std::string name = zip.name();
    if (name.ends_with("data.pkl")) {
      refuse(
          "it is a pickle from torch.save, and loading that could run any code\nsave the tensors "
          "with safetensors.torch.save_file");
    }
    if (name.ends_with(".npy")) {
      keys.push_back(name.substr(0, name.size() - 4));
    }
  }
  return keys;
}

}  // namespace

std::unique_ptr<Array> open_npz(const fs::path& file, const ArrayKey& wanted) {
  const std::string name = wanted.among(arrays_in(file)) + ".npy";
  Archive zip(file, archive_read_support_format_zip_seekable);
  while (zip.next() && zip.name() != name) {
  }
  // A member that is not compressed lies in the file as an npy file does.
  const std::string start = InputFile(file).text(zip.offset(), 65536);
  if (zip.size() > kMaxHeldBytes && start.starts_with(common::kNumpyMagic)) {
    Layout layout = npy_layout(start);
    layout.require_within(zip.size());
    layout.offset += zip.offset();
    return stored_array(file, layout);
  }
  require_memory(zip.size(), "save it without compression, with numpy.savez or numpy.save");
  const std::shared_ptr<char> bytes = allocate(std::max<int64_t>(zip.size(), 0));
  zip.read(bytes.get());
  const Layout layout = npy_layout({bytes.get(), static_cast<std::size_t>(zip.size())});
  layout.require_within(zip.size());
  return held_array(bytes, layout);
}

}  // namespace data
