#include "tools/trainer/compare/curves.h"

#include <rapidcheck/gtest.h>
#include <trainer/random.h>

#include <cmath>
#include <numeric>

#include "tests/support/sandbox.h"
#include "tools/trainer/rank/lr_suggestion.h"

namespace trainer::test {
namespace {

RC_GTEST_PROP(Curve, PointsAreMeansOfConsecutiveLines, ()) {
  const auto lines = *rc::gen::inRange<std::size_t>(1, 9000);
  const auto limit = *rc::gen::inRange<std::size_t>(4, 3000);
  std::vector<double> values;
  cli::Curve curve;
  for (std::size_t line = 0; line < lines; ++line) {
    values.push_back(static_cast<double>(line * line % 101));
    curve.add(static_cast<double>(line), values.back());
  }
  curve.reduce_to(limit);
  const auto points = curve.points();
  RC_ASSERT(points.size() <= limit);
  RC_ASSERT(points.size() >= std::min({lines, limit / 2, cli::Curve::kMaxPoints / 2}));
  for (std::size_t index = 0; index < points.size(); ++index) {
    const std::size_t first = index * curve.lines_per_point();
    const auto part = std::span(values).subspan(
        first, index + 1 < points.size() ? curve.lines_per_point() : lines - first);
    const auto count = static_cast<double>(part.size());
    RC_ASSERT(points[index].value == std::accumulate(part.begin(), part.end(), 0.0) / count);
    RC_ASSERT(points[index].step == static_cast<double>(first) + ((count - 1) / 2));
  }
}

using MetricsFile = Sandbox;

TEST_F(MetricsFile, GivesItsNumbersAndCountsItsDamagedLines) {
  const cli::Curves curves =
      cli::read_curves(write("metrics.jsonl",
                             "\xef\xbb\xbf{\"phase\":\"train\",\"step\":1,\"epoch\":1,\"samples\":"
                             "8,\"loss\":2.5,\"a\\\"b\":null}\r\n"
                             "{\"phase\":\"train\",\"step\":2,\"lo\n\n[1]\n"
                             "{\"lr\": 1e-3, \"step\": 3, \"loss\": 2, \"phase\": \"train\"}\n"
                             "{\"phase\":\"validation\",\"step\":3,\"loss\":-4}\n"
                             "{\"phase\":\"train\",\"step\":4,\"loss\":1"));
  const auto names = std::views::keys(curves.by_name);
  EXPECT_THAT(std::vector(names.begin(), names.end()),
              ElementsAre("train/a\"b", "train/loss", "train/lr", "validation/loss"));
  using ::testing::FieldsAre;
  EXPECT_THAT(curves.by_name.at("train/loss").points(),
              ElementsAre(FieldsAre(1, 2.5), FieldsAre(3, 2)));
  EXPECT_THAT(curves.by_name.at("validation/loss").points(), ElementsAre(FieldsAre(3, -4)));
  EXPECT_TRUE(std::isnan(curves.by_name.at("train/a\"b").points()[0].value));
  EXPECT_EQ(curves.damaged_lines, 2);
}

TEST_F(MetricsFile, ScoresOfSingleClassesLeaveRoomForTheMainOnes) {
  std::string line = R"({"phase":"validation","step":1)";
  for (int number = 0; number < 30000; ++number) {
    line += ",\"f1/" + std::to_string(number) + "\":0.5";
  }
  const cli::Curves curves = cli::read_curves(write("metrics.jsonl", line + ",\"recall\":1}\n"));
  EXPECT_TRUE(curves.has_more);
  EXPECT_TRUE(curves.by_name.contains("validation/recall"));
}

/// The loss falls by `fall` around a rate of 1e-3.
cli::LrCurve noisy_curve(double fall, std::uint64_t seed) {
  Random random{seed};
  cli::LrCurve curve;
  for (int step = 0; step <= 120; ++step) {
    const double power = -7 + (step / 15.0);
    curve.rates.push_back(std::pow(10, power));
    curve.losses.push_back(2 - (fall / (1 + std::exp(-4 * (power + 3)))) + random.normal(0, 0.1));
  }
  return curve;
}

TEST(LrSuggestion, IsWhereTheLossFallsFastestAndNeverComesFromNoise) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    EXPECT_NEAR(std::log10(noisy_curve(1.5, seed).suggestion().value_or(1)), -3, 0.2) << seed;
    EXPECT_EQ(noisy_curve(0, seed).suggestion(), std::nullopt) << seed;
  }
}

}  // namespace
}  // namespace trainer::test
