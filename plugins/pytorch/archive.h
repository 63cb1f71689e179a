#pragma once

#include <filesystem>

#include "../common/torch_zip.h"
#include "imported.h"

namespace pytorch {

/// A .pt2 or TorchScript file, mapped for reading.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);

  bool is_torchscript() { return zip.has("constants.pkl"); }

  std::filesystem::path path;
  at::Tensor bytes;
  common::TorchZip zip;
};

/// Runs `read`, and makes whatever goes wrong in it a refusal that starts with the file's name.
void reading(const std::filesystem::path& file, const std::function<void()>& read);

// `evaluation` is null without an eval_file.
std::unique_ptr<Imported> open_exported(Archive& training, Archive* evaluation,
                                        const Imported::Source& source);
std::unique_ptr<Imported> open_torchscript(Archive& training, Archive* evaluation,
                                           const Imported::Source& source);

inline constexpr const char* kWasInEvaluationMode =
    "it was saved in evaluation mode, so training will have no dropout, and BatchNorm's statistics "
    "stay as they are\nto train as usual, call model.train() before you export or trace it";
/// What mends a module whose evaluation mode cannot be told from its training mode.
inline constexpr const char* kHowToAddEvaluation =
    "export it with trainer_cpp.export(model, example, file), which saves both modes, or save it "
    "again after model.eval() and name that file as args.eval_file";

}  // namespace pytorch
