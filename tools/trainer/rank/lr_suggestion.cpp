#include "tools/trainer/rank/lr_suggestion.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace trainer::cli {
namespace {

/// The first rates are too low to change anything, so these steps show the untrained loss.
constexpr std::size_t kFlatSteps = 15;
constexpr std::size_t kSmoothingRadius = 3;

double mean_loss(std::span<const double> losses) {
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

struct Start {
  double loss = 0;
  double deviation = 0;
};

Start start_of(std::span<const double> losses) {
  // Differences between neighbours show the noise even where the loss has begun to fall.
  const std::size_t count = std::min(3 * kFlatSteps, losses.size());
  double squares = 0;
  for (std::size_t step = 1; step < count; ++step) {
    squares += std::pow(losses[step] - losses[step - 1], 2);
  }
  return {.loss = mean_loss(losses.first(std::min(kFlatSteps, count))),
          .deviation = std::sqrt(squares / 2 / static_cast<double>(count))};
}

}  // namespace

std::vector<double> LrCurve::smoothed() const {
  std::vector<double> means;
  for (std::size_t step = 0; step < losses.size(); ++step) {
    const std::size_t first = step - std::min(step, kSmoothingRadius);
    const std::size_t end = std::min(step + kSmoothingRadius + 1, losses.size());
    means.push_back(mean_loss(std::span(losses).subspan(first, end - first)));
  }
  return means;
}

bool LrCurve::has_diverged() const {
  if (losses.size() <= kFlatSteps) {
    return false;
  }
  const Start start = start_of(std::span(losses).first(losses.size() - 1));
  return losses.back() > start.loss + (3 * std::abs(start.loss)) + (6 * start.deviation);
}

std::optional<double> LrCurve::suggestion() const {
  if (losses.size() <= kFlatSteps) {
    return std::nullopt;
  }
  const Start start = start_of(losses);
  const std::vector<double> means = smoothed();
  auto step = static_cast<std::size_t>(std::ranges::min_element(means) - means.begin());
  const double fall = start.loss - means[step];
  // Noise alone can make a few steps low, and so the fall must show over a longer stretch.
  const auto stretch = std::span(losses).first(std::max(step + 1, kFlatSteps)).last(kFlatSteps);
  if (start.loss - mean_loss(stretch) <=
      std::max(2 * start.deviation, 1e-3 * std::abs(start.loss))) {
    return std::nullopt;
  }
  while (step > 0 && means[step - 1] < start.loss - (fall / 2)) {
    --step;
  }
  return rates[step];
}

std::string LrCurve::as_text() const {
  constexpr int kRows = 14;
  constexpr int kColumns = 64;
  const std::vector<double> means = smoothed();
  const double low = std::ranges::min(means);
  const double start = start_of(losses).loss;
  // The last losses have diverged, and would flatten the rest.
  const double high = start + std::max({(start - low) / 4, std::abs(start) / 50, 1e-12});
  const auto column_of = [&](double rate) {
    const double width = std::max(std::log(rates.back() / rates.front()), 1e-9);
    return static_cast<std::size_t>(
        std::lround(std::log(rate / rates.front()) / width * (kColumns - 1)));
  };
  std::vector<std::string> rows(kRows, std::string(kColumns, ' '));
  if (const auto rate = suggestion()) {
    std::ranges::for_each(rows, [&](std::string& row) { row[column_of(*rate)] = ':'; });
  }
  for (std::size_t step = 0; step < means.size(); ++step) {
    const double depth = std::max(0.0, (high - means[step]) / (high - low));
    rows[static_cast<std::size_t>(std::lround(depth * (kRows - 1)))][column_of(rates[step])] = '*';
  }
  std::string text = fmt::format("{:>10}\n", "loss");
  for (double loss = high; const std::string& row : rows) {
    text += fmt::format("{:>#10.4g} |{}\n", &row == &rows.back() ? low : loss,
                        row.substr(0, row.find_last_not_of(' ') + 1));
    loss -= (high - low) / (kRows - 1);
  }
  std::string axis(kColumns, '-');
  std::string labels;
  for (auto power = static_cast<int>(std::lround(std::log10(rates.front())));
       std::pow(10, power) <= rates.back() * 1.001; ++power) {
    const std::size_t column = std::min<std::size_t>(column_of(std::pow(10, power)), kColumns - 1);
    axis[column] = '+';
    labels.resize(column, ' ');
    labels += fmt::format("1e{}", power);
  }
  return fmt::format("{0}{1:>10} +{2}\n{1:>10} {3}\n{1:>36}learning rate", text, "", axis, labels);
}

}  // namespace trainer::cli
