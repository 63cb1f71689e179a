// A libFuzzer target for every parser of files. FUZZ_PARSER names the one to try.
// Refusing an input with an Error is right; any other exception, and any report, is a finding.

#include <ATen/ATen.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sstream>

#include "core/base/file.h"
#include "core/checkpoint/manifest.h"
#include "core/checkpoint/safetensors.h"
#include "core/config/parse.h"
#include "core/plugin/stamp.h"
#include "plugins/runtime/torch_files/torch_file.h"
#include "plugins/text/token_header.h"
#include "plugins/vision/exif.h"
#include "plugins/vision/idx_file.h"
#include "tools/common/version.h"

namespace trainer::core {
namespace {

/// Reads each tensor's last element, which is where a wrong size or stride shows.
void touch(const TensorMap& tensors) {
  for (const auto& entry : tensors) {
    const at::Tensor& tensor = entry.second;
    std::int64_t last = 0;
    for (std::int64_t axis = 0; axis < tensor.dim() && tensor.numel() > 0; ++axis) {
      last += (tensor.size(axis) - 1) * tensor.stride(axis);
    }
    if (tensor.numel() > 0) {
      [[maybe_unused]] const char byte = static_cast<const volatile char*>(
          tensor.const_data_ptr())[((last + 1) * tensor.element_size()) - 1];
    }
  }
}

void try_stamp(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  const ElfFile file(stream);
  const Stamp stamp = read_stamp(file);
  incompatibility(stamp, parse_stamp("sdk_level=1"));
  cli::satisfies(stamp.version, ">=1.2");
  file.needed();
  file.exports();
}

void try_pickle(std::string_view bytes) {
  const torch_files::Pickle pickle(bytes);
  for (const StateDict& dict : torch_files::find_state_dicts(
           pickle.root(),
           [](const std::string& /*key*/) { return at::zeros({2048}, at::kByte); })) {
    touch(dict.tensors);
  }
}

void try_torch_file(std::string_view bytes) {
  torch_files::torch_file_metadata(bytes, "class_names");
  for (const StateDict& dict : torch_files::parse_torch_file(bytes)) {
    touch(dict.tensors);
  }
}

/// With its checksum put right, or no change would reach the fields.
void try_manifest(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, bytes.rfind("\"manifest_crc32c\""));
  to_text(
      parse_manifest(fmt::format("{}\"manifest_crc32c\": {}\n}}\n", body, Checksum::of(body).crc)));
}

void try_idx(std::string_view bytes) {
  const Descriptor memory(::memfd_create("idx", 0));
  if (::write(memory.get(), bytes.data(), bytes.size()) < 0) {
    std::abort();
  }
  try {
    vision::read_idx(fmt::format("/proc/self/fd/{}", memory.get()));
  } catch (const std::runtime_error& refusal) {
    throw Error(refusal.what());
  }
}

void try_token_header(std::string_view bytes) {
  try {
    text::read_token_header(bytes);
  } catch (const std::runtime_error& refusal) {
    throw Error(refusal.what());
  }
}

void try_config(std::string_view bytes) {
  const Value config = parse_toml(bytes, "fuzz");
  try {
    parse_toml(to_toml(config), "written");
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

}  // namespace
}  // namespace trainer::core

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  namespace core = trainer::core;
  static const std::map<std::string, void (*)(std::string_view)> parsers = {
      {"stamp", core::try_stamp},
      {"pickle", core::try_pickle},
      {"torch", core::try_torch_file},
      {"safetensors", [](std::string_view bytes) { core::touch(core::parse_safetensors(bytes)); }},
      {"manifest", core::try_manifest},
      {"exif", [](std::string_view bytes) { vision::orientation_in_jpeg(bytes); }},
      {"idx", core::try_idx},
      {"tokens", core::try_token_header},
      {"config", core::try_config}};
  static const auto parser = parsers.at(std::getenv("FUZZ_PARSER"));
  try {
    parser({data, size});
  } catch (const core::Error&) {
    return 0;
  }
  return 0;
}
