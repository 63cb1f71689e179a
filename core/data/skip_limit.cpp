#include "core/data/skip_limit.h"

#include "core/base/error.h"
#include "core/base/error_context.h"
#include "core/base/text.h"

namespace trainer::core {

std::string past_skip_limit(const DataSource& source, const SkipsFiles::Count& count) {
  // In a small set, a few bad files are a large share.
  constexpr double kFew = 20;
  const auto total = static_cast<double>(count.total);
  if (static_cast<double>(count.skipped) <=
      std::max(source.max_skipped_share * total, std::min(kFew, total * 2 / 3))) {
    return "";
  }
  return fmt::format(
      "{}: {} of {} {} cannot be used, which is more than a share of {}\nrestore the files that "
      "the warnings name, or raise {}_dataset.dataloader.max_skipped_share",
      source.label.text, with_commas(count.skipped), with_commas(count.total), count.what,
      source.max_skipped_share, source.stream == Stream::kTrainSample ? "train" : "validation");
}

void check_skipped_files(const DataSource& source) {
  if (const auto* dataset = dynamic_cast<const SkipsFiles*>(source.dataset)) {
    for (const auto& count : guarded(source.label, [&] { return dataset->skipped_files(); })) {
      if (const std::string problem = past_skip_limit(source, count); !problem.empty()) {
        throw Error(problem);
      }
    }
  }
}

}  // namespace trainer::core
