#include "tools/trainer/compare/table.h"

#include "core/base/text.h"
#include "tools/trainer/tables.h"

namespace trainer::cli {
namespace {

constexpr std::size_t kMaxSettingColumns = 8;

/// A terminal would obey control characters.
std::string printable(const std::string& text) {
  return std::ranges::any_of(text, [](unsigned char letter) { return std::iscntrl(letter); })
             ? to_inline_toml(make_string(text))
             : text;
}

std::string setting_cell(const ComparedRun& run, const std::string& key) {
  constexpr std::size_t kKeptAtEachEnd = 20;
  if (!run.settings.contains(key)) {
    return "-";
  }
  std::string text = to_inline_toml(run.settings.at(key));
  const auto start_of_letter = [&](std::size_t at) {
    while ((static_cast<unsigned char>(text[at]) & 0xc0U) == 0x80U) {
      --at;
    }
    return at;
  };
  if (text.size() > (2 * kKeptAtEachEnd) + 3) {
    const std::size_t cut = start_of_letter(kKeptAtEachEnd);
    text.replace(cut, start_of_letter(text.size() - kKeptAtEachEnd) - cut, "...");
  }
  return text;
}

std::string whole_cell(const std::optional<double>& number) {
  return number ? fmt::format("{:.0f}", *number) : "-";
}

}  // namespace

std::string comparison_table(const Comparison& comparison) {
  // Where runs use different components, the keys that all of them have say the most.
  std::vector<std::string> keys = comparison.keys;
  std::ranges::stable_partition(keys, [&](const std::string& key) {
    return key != "meta.description" && std::ranges::all_of(comparison.runs, [&](auto& run) {
             return run.settings.contains(key);
           });
  });
  keys.resize(std::min(keys.size(), kMaxSettingColumns));
  const std::string& monitor = comparison.runs.front().monitor;
  const bool shows_ranks = comparison.differs_in(&ComparedRun::world_size);

  std::vector<std::vector<std::string>> rows = {
      {"run", "status", "best " + printable(monitor), "at step", "steps", "samples/s"}};
  if (shows_ranks) {
    rows.front().emplace_back("ranks");
  }
  std::ranges::transform(keys, std::back_inserter(rows.front()), printable);
  for (const ComparedRun& run : comparison.runs) {
    std::string best = run.best ? fmt::format("{:#.5g}", *run.best) : "-";
    if (run.best && run.monitor != monitor) {
      best += fmt::format(" ({})", printable(run.monitor));
    }
    auto& row = rows.emplace_back(std::vector{printable(run.name), printable(run.status), best,
                                              whole_cell(run.best_step), whole_cell(run.steps)});
    row.push_back(run.samples_per_second ? fmt::format("{:.{}f}", *run.samples_per_second,
                                                       *run.samples_per_second < 100 ? 2 : 0)
                                         : "-");
    if (shows_ranks) {
      row.push_back(whole_cell(run.world_size));
    }
    for (const std::string& key : keys) {
      row.push_back(setting_cell(run, key));
    }
  }
  std::string text = as_table(rows, "");
  if (const auto more = std::ssize(comparison.keys) - std::ssize(keys); more > 0) {
    text += fmt::format("the runs differ in {}, which --json and -o FILE.html show\n",
                        counted(more, "more setting"));
  }
  return text;
}

}  // namespace trainer::cli
