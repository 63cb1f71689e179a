#include "plugins/runtime/torch_files/torch_file.h"

namespace trainer::torch_files {
namespace {

class TorchFormat : public host::WeightsFormat {
 public:
  std::string description() const override { return "a file from torch.save"; }
  std::vector<std::string> extensions() const override { return {".pt", ".pth"}; }

  bool recognizes(std::string_view bytes) const override { return looks_like_torch_file(bytes); }
  std::vector<StateDict> read(std::string_view bytes) const override {
    return parse_torch_file(bytes);
  }
  std::string read_metadata(std::string_view bytes, const std::string& name) const override {
    return torch_file_metadata(bytes, name);
  }
  void write(const TensorMap& tensors, const host::Metadata& metadata,
             const host::ByteWriter& output) const override {
    write_torch_file(tensors, output, metadata);
  }
};

}  // namespace
}  // namespace trainer::torch_files

TRAINER_RUNTIME_PLUGIN(formats, trainer::torch_files::TorchFormat)
