#include "tools/trainer/launch/run_config.h"

#include "tools/common/weights/weights_path.h"

namespace trainer::cli {

Value literal_path(const std::string& path, const char* source) {
  std::string escaped;
  for (const char letter : fs::absolute(path).string()) {
    escaped.append(letter == '$' ? 2 : 1, letter);
  }
  return make_string(escaped, {.source = source});
}

fs::path config_of_run(const fs::path& weights, std::vector<std::string>& overrides) {
  if (!fs::exists(weights)) {
    fail("{}: there is no such file or folder", weights.string());
  }
  const auto checkpoint = checkpoint_around(weights_file(weights));
  if (!checkpoint) {
    fail(
        "{} is not part of a run, so nothing says which model it is for\nname the model's config "
        "with -C",
        weights.string());
  }
  checkpoint->text(kConfigFile);  // This verifies it.
  overrides.insert(overrides.begin(), {"meta.strict_preload=true", "meta.preload_prefix=''"});
  return checkpoint->folder() / kConfigFile;
}

}  // namespace trainer::cli
