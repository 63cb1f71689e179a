#include "tools/trainer/commands/demo_data.h"

#include <set>

#include "tools/trainer/scripts.h"

namespace trainer::cli {
namespace {

/// Collects NAME from each "${TRAINER_DATA:-...}/NAME/...", which is how recipes name their data.
void collect_dataset_names(const Value& value, std::set<std::string>& names) {
  if (const std::size_t end = value.text.find("}/");
      value.text.starts_with("${TRAINER_DATA") && end != std::string::npos) {
    const std::string rest = value.text.substr(end + 2);
    names.insert(rest.substr(0, rest.find('/')));
  }
  for (const Value& item : value.items) {
    collect_dataset_names(item, names);
  }
}

}  // namespace

int fetch_demo_data(const Value& config) {
  std::set<std::string> names;
  collect_dataset_names(config, names);
  for (const std::string& name : names) {
    if (const int status = run_script("get-data", {"--if-known", name}); status != kExitDone) {
      return status;
    }
  }
  return kExitDone;
}

}  // namespace trainer::cli
