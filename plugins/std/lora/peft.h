#pragma once

// An adapter as the PEFT library keeps it: adapter_config.json and adapter_model.safetensors.

#include <filesystem>
#include <string>
#include <vector>

namespace standard {

/// What PEFT puts before the model's own names.
constexpr std::string_view kPeftPrefix = "base_model.model.";

struct PeftConfig {
  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
  bool is_transposed = false;
  std::vector<std::string> target_modules = {};
  std::vector<std::string> modules_to_save = {};
  /// The base model's folder, if it is a language model of transformers.
  std::filesystem::path base = {};

  void write(const std::filesystem::path& folder) const;
  /// Throws if the adapter in `folder` would have another effect here than in PEFT.
  void require_same_as(const std::filesystem::path& folder) const;
};

}  // namespace standard
