#pragma once

// The files of Python's torch.save.

#include <functional>
#include <string_view>
#include <vector>

#include "plugins/runtime/torch_files/state_dicts.h"

namespace trainer::torch_files {

bool looks_like_torch_file(std::string_view bytes);

/// Reads the zip format, and the one from before PyTorch 1.6. Throws an Error with the reason.
std::vector<StateDict> parse_torch_file(std::string_view bytes);

/// One of the texts that write_torch_file was given. Other files have none.
std::string torch_file_metadata(std::string_view bytes, const std::string& name);

/// A plain dict of tensors, which torch.load(weights_only=True) takes. Each text of `metadata` is a
/// record "extra/NAME" of the zip, which torch.load passes over.
void write_torch_file(const TensorMap& tensors, const host::ByteWriter& write,
                      const host::Metadata& metadata = {});

}  // namespace trainer::torch_files
