#include "peft.h"

#include <c10/util/Exception.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <regex>

namespace standard {

void PeftConfig::write(const std::filesystem::path& folder) const {
  nlohmann::json json = {{"peft_type", "LORA"},
                         {"r", rank},
                         {"lora_alpha", alpha},
                         {"lora_dropout", dropout},
                         {"fan_in_fan_out", is_transposed},
                         {"bias", "none"},
                         {"inference_mode", true},
                         {"target_modules", target_modules}};
  if (!modules_to_save.empty()) {
    json["modules_to_save"] = modules_to_save;
  }
  if (!base.empty()) {
    json["task_type"] = "CAUSAL_LM";
    json["base_model_name_or_path"] = base.string();
    // A folder of the hub's cache means nothing on another machine.
    if (std::cmatch parts; std::regex_search(
            base.c_str(), parts, std::regex("/models--([^/]+?)--([^/]+)/snapshots/(\\w+)/?$"))) {
      json["base_model_name_or_path"] = parts.str(1) + "/" + parts.str(2);
      json["revision"] = parts.str(3);
    }
  }
  const auto file = folder / "adapter_config.json";
  TORCH_CHECK(std::ofstream(file) << json.dump(2) << '\n'
                                  << std::flush,
              "cannot write ", file.string());
}

void PeftConfig::require_same_as(const std::filesystem::path& folder) const {
  const auto file = folder / "adapter_config.json";
  const auto json = nlohmann::json::parse(std::ifstream(file), nullptr, /*allow_exceptions=*/false);
  TORCH_CHECK(json.is_object() && json.value("peft_type", "") == "LORA", folder.string(),
              " has no adapter_config.json of a LoRA adapter");
  for (const char* key : {"use_rslora", "use_dora", "alpha_pattern", "rank_pattern", "lora_bias",
                          "layer_replication", "alora_invocation_tokens", "use_qalora"}) {
    const nlohmann::json value = json.value(key, nlohmann::json());
    TORCH_CHECK(value.empty() || value == false, file.string(), " sets ", key,
                ", which is not supported");
  }
  // The others of these also change the base's weights.
  const nlohmann::json start = json.value("init_lora_weights", nlohmann::json(true));
  TORCH_CHECK(start.is_boolean() || start == "gaussian", file.string(),
              " has init_lora_weights = ", start.dump(), ", which is not supported");
  TORCH_CHECK(json.value("r", 8) == rank && json.value("lora_alpha", 8.0) == alpha, file.string(),
              " has the rank ", json.value("r", 8), " and the alpha ",
              json.value("lora_alpha", 8.0), "; set args.rank and args.alpha to those");
}

}  // namespace standard
