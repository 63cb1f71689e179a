#include "imported.h"

#include <c10/util/error.h>

#include <fstream>

#include "archive.h"
#include "refuse.h"
#include "schema.h"

namespace pytorch {
namespace {

constexpr const char* kHowToExport =
    "write the model with trainer_cpp.export(model, example, \"model.pt2\"), or with "
    "torch.export.save(torch.export.export(model, example), \"model.pt2\")";

std::string_view view_of(const at::Tensor& bytes) {
  return {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()};
}

at::Tensor map_zip(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) {
    refuse("it is not a file\n", kHowToExport);
  }
  if (!std::ifstream(path)) {
    refuse("it cannot be opened: ", c10::utils::str_error(errno));
  }
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path));
  at::Tensor bytes = at::from_file(path.string(), /*shared=*/false, size, at::kByte);
  if (view_of(bytes).starts_with("version https://git-lfs")) {
    refuse("it is a Git LFS pointer; fetch the file with git lfs pull");
  }
  if (!view_of(bytes).starts_with(common::kZipMagic)) {
    refuse("it is neither a .pt2 file nor TorchScript\n", kHowToExport);
  }
  return bytes;
}

}  // namespace

Archive::Archive(const std::filesystem::path& path)
    : path(path), bytes(map_zip(path)), zip(view_of(bytes)) {
  if (!is_torchscript() && zip.has("data.pkl")) {
    refuse("it is from torch.save, which keeps weights and not the model's operations\n",
           kHowToExport, "\nto start from these weights, give the file to -P");
  }
}

void reading(const std::filesystem::path& file, const std::function<void()>& read) {
  try {
    read();
  } catch (const c10::Error& error) {
    const std::string_view reason = error.what_without_backtrace();
    refuse(file.string(), ": it is truncated or damaged (", reason.substr(0, reason.find(". ")),
           ")");
  } catch (const Json::exception& error) {
    refuse(file.string(), ": it is damaged, or from another version of torch (", error.what(), ")");
  } catch (const std::out_of_range& error) {
    refuse(file.string(), ": it is damaged (", error.what(), ")");
  } catch (const std::exception& error) {
    refuse(file.string(), ": ", error.what());
  }
}

std::unique_ptr<Imported> Imported::open(const Source& source) {
  std::unique_ptr<Archive> training;
  std::unique_ptr<Archive> evaluation;
  reading(source.file, [&] { training = std::make_unique<Archive>(source.file); });
  if (const auto& file = source.eval_file) {
    reading(*file, [&] {
      evaluation = std::make_unique<Archive>(*file);
      if (evaluation->is_torchscript() != training->is_torchscript()) {
        refuse("args.file and args.eval_file must both be .pt2 files, or both TorchScript");
      }
    });
  }
  return (training->is_torchscript() ? open_torchscript : open_exported)(*training,
                                                                         evaluation.get(), source);
}

}  // namespace pytorch
