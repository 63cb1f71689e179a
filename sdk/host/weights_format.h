#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/host/runtime_plugin.h"
#include "sdk/host/tensor_bytes.h"

namespace trainer::host {

/// One dict of a weights file. The tensors of the dicts inside it are there under dotted names.
struct StateDict {
  /// The keys that lead to this dict, such as "model". It is empty for the outermost one.
  std::string path;
  TensorMap tensors;
};

/// Takes a file's bytes, piece by piece.
using ByteWriter = std::function<void(std::string_view)>;

/// Texts that a file holds beside its tensors, by name.
using Metadata = std::map<std::string, std::string>;

/// A file format that -P reads and --export writes.
class WeightsFormat {
 public:
  using Interface = WeightsFormat;
  static constexpr std::string_view kFolder = "formats";
  virtual ~WeightsFormat() = default;

  /// Completes "it is not ...", as "a safetensors file" does.
  virtual std::string description() const = 0;
  /// The endings of a file name that ask for this format, each with its dot.
  virtual std::vector<std::string> extensions() const = 0;

  virtual bool recognizes(std::string_view bytes) const = 0;
  /// Returns every dict that has tensors, with the outermost last. For a damaged file, it throws an
  /// Error with the reason.
  virtual std::vector<StateDict> read(std::string_view bytes) const = 0;
  /// The text of that name, which is empty if the file has none. It reads no tensor.
  virtual std::string read_metadata(std::string_view bytes, const std::string& name) const = 0;
  virtual void write(const TensorMap& tensors, const Metadata& metadata,
                     const ByteWriter& output) const = 0;
};

}  // namespace trainer::host
