#include "tools/trainer/sweep/trials.h"

#include <trainer/random.h>

#include <cmath>
#include <set>

#include "core/base/text.h"
#include "core/checkpoint/manifest.h"
#include "core/config/parse.h"

namespace trainer::cli {
namespace {

constexpr const char* kSweepForms =
    "give a list, as in 'optimizer.lr=[0.01, 0.001]', or with --trials a range, as in "
    "'optimizer.lr={log_uniform=[1e-4, 1e-1]}' or 'model.args.dropout={uniform=[0, 0.5]}'";

/// What one --sweep says.
struct Axis {
  std::string key;
  /// The last part of the key.
  std::string short_key;
  /// Each as --set takes it. A range has none.
  std::vector<std::string> values = {};
  double low = 0;
  double high = 0;
  bool is_logarithmic = false;
  bool is_whole = false;
};

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

/// As with --set, text needs no quotes: [std.SGD, std.Adam].
std::vector<std::string> unquoted_list(const std::string& text) {
  std::vector<std::string> values;
  if (text.starts_with('[') && text.find_first_of("[]{}\"'", 1) == text.size() - 1 &&
      text.ends_with(']')) {
    std::ranges::transform(split(text.substr(1, text.size() - 2), ','), std::back_inserter(values),
                           trimmed);
    std::erase(values, "");
  }
  return values;
}

void read_range(const Value& range, Axis& axis) {
  const auto is_number = [](const Value& end) {
    return end.is == Value::Is::kInteger || end.is == Value::Is::kReal;
  };
  axis.is_logarithmic = range.key == "log_uniform";
  if ((!axis.is_logarithmic && range.key != "uniform") || range.is != Value::Is::kList ||
      range.items.size() != 2 || !std::ranges::all_of(range.items, is_number)) {
    fail("--sweep {}: {}", axis.key, kSweepForms);
  }
  const auto number = [](const Value& end) {
    return end.is == Value::Is::kReal ? end.real : static_cast<double>(end.integer);
  };
  axis.low = number(range.items[0]);
  axis.high = number(range.items[1]);
  // [0, 1] is a share or a probability, far more often than it is a choice of two.
  axis.is_whole = std::ranges::count(range.items, Value::Is::kInteger, &Value::is) == 2 &&
                  axis.high - axis.low > 1;
  constexpr double kLargest = 1e15;
  const bool is_range = -kLargest <= axis.low && axis.low < axis.high && axis.high <= kLargest;
  if (!is_range) {
    fail("--sweep {}: a range is [LOW, HIGH], with LOW below HIGH, and both within ±{}", axis.key,
         kLargest);
  }
  if (axis.is_logarithmic && axis.low <= 0) {
    fail("--sweep {}: a log_uniform range must start above 0", axis.key);
  }
}

Axis read_axis(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) {
    fail("--sweep {}: {}", text, kSweepForms);
  }
  Axis axis;
  const Value path = parse_override(text.substr(0, equals) + "=0");
  for (const Value* part = &path; part->is_table(); part = &part->items.front()) {
    axis.short_key = part->items.front().key;
    axis.key = join_path(axis.key, axis.short_key);
  }
  const std::string given = trimmed(text.substr(equals + 1));
  const Value value = parse_override("values=" + given).items.front();
  if (value.is_table() && value.items.size() == 1) {
    read_range(value.items.front(), axis);
    return axis;
  }
  if (value.is == Value::Is::kList) {
    std::ranges::transform(value.items, std::back_inserter(axis.values), to_inline_toml);
  } else {
    axis.values = unquoted_list(given);
  }
  if (axis.values.empty()) {
    fail("--sweep {}: {}", text, kSweepForms);
  }
  std::set<std::string> seen;
  for (const std::string& each : axis.values) {
    if (!seen.insert(each).second) {
      fail("--sweep {}: {} is listed twice; to repeat a run, sweep meta.seed too", axis.key, each);
    }
  }
  return axis;
}

std::string draw(const Axis& axis, Random& random) {
  if (!axis.values.empty()) {
    return axis
        .values[static_cast<std::size_t>(random.integer_inclusive(0, std::ssize(axis.values) - 1))];
  }
  const double end = axis.is_whole ? axis.high + 1 : axis.high;
  const double number = axis.is_logarithmic
                            ? std::exp(random.uniform(std::log(axis.low), std::log(end)))
                            : random.uniform(axis.low, end);
  if (axis.is_whole) {
    return fmt::format("{:.0f}", std::clamp(std::floor(number), axis.low, axis.high));
  }
  // Few digits make a readable name, and one that does not depend on how exp() rounds.
  const double narrowness = std::max(-axis.low, axis.high) / (axis.high - axis.low);
  const int digits = 4 + static_cast<int>(std::max(0.0, std::log10(narrowness)));
  Value rounded;
  detail::write(rounded,
                std::clamp(std::strtod(fmt::format("{:.{}g}", number, digits).c_str(), nullptr),
                           axis.low, axis.high));
  return to_inline_toml(rounded);
}

/// A value that cannot stand in a file's name as it is gives the name a checksum.
std::string folder_name(const std::vector<Axis>& axes, const std::vector<std::string>& values) {
  constexpr std::size_t kMaxPart = 48;
  constexpr std::size_t kMaxName = 160;
  std::set<std::string> parts;
  std::set<std::string> whole;
  bool is_exact = true;
  const auto plain = [&](std::string text) {
    const std::string before = text;
    text.erase(0, text.size() - std::min(text.size(), kMaxPart));
    std::ranges::replace_if(
        text,
        [](unsigned char letter) {
          return std::isalnum(letter) == 0 && letter != '.' && letter != '-' && letter != '+' &&
                 letter != '_';
        },
        '_');
    is_exact = is_exact && text == before && !text.starts_with('.');
    return text;
  };
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Axis& axis = axes[index];
    const Value value = parse_override("value=" + values[index]).items.front();
    const bool is_unique = std::ranges::count(axes, axis.short_key, &Axis::short_key) == 1;
    const bool is_word = value.is == Value::Is::kString &&
                         parse_override("value=" + value.text).items.front().is == value.is;
    std::string text = is_word ? value.text : to_inline_toml(value);
    if (value.is == Value::Is::kList && !value.items.empty()) {
      text = fmt::to_string(fmt::join(value.items | std::views::transform(to_inline_toml), "+"));
    }
    std::string part = plain(is_unique ? axis.short_key : axis.key) + "=";
    parts.insert(part += plain(text));
    whole.insert(axis.key + "=" + to_inline_toml(value));
  }
  const std::string name = fmt::to_string(fmt::join(parts, ","));
  return is_exact && name.size() <= kMaxName
             ? name
             : fmt::format("{:.{}}-{:08x}", name, kMaxName,
                           Checksum::of(fmt::to_string(fmt::join(whole, "\n"))).crc);
}

Trial make_trial(const std::vector<Axis>& axes, const std::vector<std::string>& values) {
  Trial trial{.name = folder_name(axes, values), .overrides = {}};
  for (std::size_t index = 0; index < axes.size(); ++index) {
    trial.overrides.push_back(axes[index].key + "=" + values[index]);
  }
  return trial;
}

std::vector<Trial> every_combination(const std::vector<Axis>& axes) {
  std::size_t count = 1;
  for (const Axis& axis : axes) {
    if (axis.values.empty()) {
      fail("--sweep {}: a range has no end of values; say how many runs to draw, as in --trials 20",
           axis.key);
    }
    count *= axis.values.size();
    if (count > kMaxTrials) {
      fail("--sweep has more than {} combinations; draw some of them with --trials N",
           with_commas(kMaxTrials));
    }
  }
  std::vector<Trial> trials;
  std::vector<std::string> values(axes.size());
  for (std::size_t number = 0; number < count; ++number) {
    for (std::size_t rest = number, index = axes.size(); index-- > 0;) {
      values[index] = axes[index].values[rest % axes[index].values.size()];
      rest /= axes[index].values.size();
    }
    trials.push_back(make_trial(axes, values));
  }
  return trials;
}

std::vector<Trial> random_sample(const std::vector<Axis>& axes, const SweepFlags& flags) {
  // The last of N combinations takes N draws on average.
  const std::uint64_t max_draws = 1000 + (40 * flags.trials);
  std::vector<Trial> trials;
  std::set<std::vector<std::string>> drawn;
  for (std::uint64_t number = 0; trials.size() < flags.trials; ++number) {
    if (number == max_draws) {
      fail("--trials {} asks for more than the {} that --sweep has", flags.trials,
           counted(std::ssize(trials), "combination"));
    }
    std::vector<std::string> values;
    for (const Axis& axis : axes) {
      Random random{flags.seed, number, Checksum::of(axis.key).crc};
      values.push_back(draw(axis, random));
    }
    if (drawn.insert(values).second) {
      trials.push_back(make_trial(axes, values));
    }
  }
  return trials;
}

}  // namespace

std::vector<Trial> plan_trials(const SweepFlags& flags) {
  std::vector<Axis> axes;
  for (const std::string& text : flags.axes) {
    axes.push_back(read_axis(text));
    if (std::ranges::count(axes, axes.back().key, &Axis::key) > 1) {
      fail("--sweep names {} twice; put all its values into one list", axes.back().key);
    }
  }
  std::vector<Trial> trials =
      flags.trials > 0 ? random_sample(axes, flags) : every_combination(axes);
  std::set<std::string> names;
  for (const Trial& trial : trials) {
    if (!names.insert(trial.name).second) {
      fail("--sweep lists one value in two spellings, so two runs would be {}", trial.name);
    }
  }
  return trials;
}

}  // namespace trainer::cli
