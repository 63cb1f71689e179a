#include "tools/trainer/rank/model_summary.h"

#include <fmt/format.h>

#include <set>

#include "core/base/text.h"
#include "tools/trainer/tables.h"

namespace trainer::cli {
namespace {

constexpr std::size_t kMaxRows = 30;

std::int64_t count_parameters(const torch::nn::Module& module, bool trainable_only) {
  std::set<const void*> seen;
  std::int64_t count = 0;
  for (const at::Tensor& parameter : module.parameters()) {
    if (seen.insert(parameter.unsafeGetTensorImpl()).second &&
        (!trainable_only || parameter.requires_grad())) {
      count += parameter.numel();
    }
  }
  return count;
}

/// "torch::nn::Conv2dImpl" as "Conv2d".
std::string short_type(const torch::nn::Module& module) {
  std::string name = module.name().substr(0, module.name().find('<'));
  name.erase(0, name.rfind(':') + 1);
  return name.ends_with("Impl") ? name.substr(0, name.size() - 4) : name;
}

}  // namespace

std::string model_summary(const std::string& title, const torch::nn::Module& model) {
  // As deep as fits, so that a small model shows its layers and a large one its blocks.
  std::vector<std::vector<std::string>> rows;
  for (std::int64_t depth = 2; depth >= 0 && (rows.empty() || rows.size() > kMaxRows); --depth) {
    rows.clear();
    for (const auto& part : model.named_modules("", /*include_self=*/false)) {
      const auto level = std::ranges::count(part.key(), '.');
      const std::int64_t count = count_parameters(*part.value(), false);
      if (count > 0 && (level == depth || (level < depth && part.value()->children().empty()))) {
        rows.push_back(
            {part.key(), short_type(*part.value()), fmt::format("{:>11}", with_commas(count))});
      }
    }
  }
  if (rows.size() > kMaxRows) {
    const std::size_t hidden = rows.size() - kMaxRows;
    rows.resize(kMaxRows);
    rows.push_back({fmt::format("and {} more", hidden)});
  }
  const std::int64_t all = count_parameters(model, false);
  const std::int64_t trainable = count_parameters(model, true);
  std::string text =
      fmt::format("{}: {}{}\n{}", title, counted(all, "parameter"),
                  trainable == all ? "" : fmt::format(", {} trainable", with_commas(trainable)),
                  as_table(rows, "  "));
  text.pop_back();
  return text;
}

}  // namespace trainer::cli
