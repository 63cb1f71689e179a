#include "tools/common/requirements.h"

#include "core/base/error.h"
#include "core/base/install.h"
#include "tools/common/version.h"

namespace trainer::cli {
namespace {

void require(const std::string& module, const std::string& requirement, Catalog& catalog) {
  if (module == "trainer") {
    if (!satisfies(trainer_version(), requirement)) {
      fail("this trainer is version {}", trainer_version());
    }
    return;
  }
  const Library* used = catalog.provider(module);
  if (used == nullptr) {
    fail("{}", catalog.explain_absence(module));
  }
  if (satisfies(used->stamp.version, requirement)) {
    return;
  }
  std::string remedy = "put a folder with such a version first, with --plugin-path";
  for (const Library& other : catalog.libraries()) {
    if (other.refusal.empty() && other.serves(module) &&
        satisfies(other.stamp.version, requirement)) {
      remedy = fmt::format("it shadows version {}; to use that, add --plugin-path {}",
                           other.stamp.version, other.file.parent_path().string());
      break;
    }
  }
  fail("{} is version {}\n{}", used->file.string(), used->stamp.version, remedy);
}

}  // namespace

std::vector<std::string> unmet_requirements(const Value& config, Catalog& catalog) {
  std::vector<std::string> problems;
  const Value* table = config.find("requires");
  if (table == nullptr || !table->is_table()) {
    return problems;
  }
  for (const Value& entry : table->items) {
    if (entry.is_table()) {
      problems.push_back(
          fmt::format(R"({}: in [requires], a name with dots needs quotes: "a.b" = ">=1")",
                      to_string(entry.origin)));
      continue;
    }
    // The check of the config reports values that are no text.
    if (entry.is != Value::Is::kString && (entry.text.empty() || detail::is_none(entry))) {
      continue;
    }
    try {
      require(entry.key, entry.text, catalog);
    } catch (const Error& error) {
      problems.push_back(fmt::format("{}: the config requires {} {}, and {}",
                                     to_string(entry.origin), entry.key, entry.text, error.what()));
    }
  }
  return problems;
}

}  // namespace trainer::cli
