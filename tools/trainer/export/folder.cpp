#include "tools/trainer/export/folder.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <unistd.h>

#include "core/base/error_context.h"
#include "tools/trainer/export/weights.h"

namespace trainer::cli {
namespace {

void write_tensors(const NamedTensors& tensors, const fs::path& file) {
  write_weights({tensors.begin(), tensors.end()}, {}, file);
}

void fill_folder(const ExportOptions& target, NamedModel& model, const fs::path& folder) {
  const auto* adapted = dynamic_cast<const AdaptsModel*>(&model.model());
  if (target.adapter) {
    if (adapted == nullptr) {
      fail("--adapter: {} has no adapter; that takes a model such as std.LoRA", model.label().text);
    }
    write_tensors(guarded(model.label(), [&] { return adapted->write_adapter(folder); }),
                  folder / "adapter_model.safetensors");
    return;
  }
  const auto* pretrained =
      dynamic_cast<const Pretrained*>(adapted == nullptr ? &model.model() : &adapted->base());
  if (pretrained == nullptr) {
    fail(
        "-o {}: a folder is for a model from transformers, such as text.Pretrained, and {} is "
        "none\n"
        "for a file, the name must end in one of: .onnx, .pt2, .torchscript, .safetensors, .pt",
        target.file.string(), model.label().text);
  }
  guarded(model.label(), [&] { pretrained->write_config(folder); });
  Models alone;
  alone.all().push_back(model);
  write_tensors(alone.merge_adapters(), folder / "model.safetensors");
}

}  // namespace

std::string export_folder(const ExportOptions& target, NamedModel& model) {
  const fs::path folder = (fs::absolute(target.file) / "").lexically_normal().parent_path();
  const fs::path draft =
      folder.parent_path() / fmt::format(".part.{}.{}", ::getpid(), folder.filename().string());
  const auto clean_up = c10::make_scope_exit([&] {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  });
  create_folder(draft);
  fill_folder(target, model, draft);
  for (const auto& entry : fs::directory_iterator(draft)) {
    File(entry, O_RDONLY).sync();
  }
  fs::rename(draft, folder);
  sync_folder(folder.parent_path());
  return fmt::format("wrote {}, for {}.from_pretrained", target.file.string(),
                     target.adapter ? "PeftModel" : "AutoModelForCausalLM");
}

}  // namespace trainer::cli
