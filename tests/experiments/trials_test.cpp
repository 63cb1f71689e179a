#include "tools/trainer/sweep/trials.h"

#include <rapidcheck/gtest.h>

#include <cmath>
#include <set>

#include "core/config/parse.h"
#include "tests/support/process.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

Words trial_names(const cli::SweepFlags& flags) {
  Words names;
  for (const cli::Trial& trial : cli::plan_trials(flags)) {
    names.push_back(trial.name);
  }
  return names;
}

std::vector<double> drawn_numbers(const std::string& range, std::size_t count) {
  std::vector<double> numbers;
  // The second key tells apart the trials that draw the same number.
  for (const cli::Trial& trial :
       cli::plan_trials({.axes = {"x=" + range, "y={uniform=[0, 1e9]}"}, .trials = count})) {
    numbers.push_back(std::stod(trial.overrides[0].substr(2)));
  }
  std::ranges::sort(numbers);
  return numbers;
}

TEST(Trials, AreEveryCombinationNamedByItsValues) {
  const cli::SweepFlags flags{.axes = {"optimizer.lr=[0.1, 1e-5]", "model.args.hidden=[1,2,3]"}};
  EXPECT_THAT(trial_names(flags),
              ElementsAre("hidden=1,lr=0.1", "hidden=2,lr=0.1", "hidden=3,lr=0.1",
                          "hidden=1,lr=1e-05", "hidden=2,lr=1e-05", "hidden=3,lr=1e-05"));
  EXPECT_THAT(cli::plan_trials(flags)[4].overrides,
              ElementsAre("optimizer.lr=1e-05", "model.args.hidden=2"));
  EXPECT_THAT(trial_names({.axes = {"hidden=[[8], [8, 4]]"}}),
              ElementsAre("hidden=8", "hidden=8+4"));
  EXPECT_THAT(trial_names({.axes = {"a.lr=[1]", "b.lr=[2]"}}), ElementsAre("a.lr=1,b.lr=2"));
}

TEST(Trials, TextNeedsNoQuotes) {
  for (const char* list :
       {"[std.SGD, std.Adam]", " [ std.SGD,std.Adam, ] ", "['std.SGD', \"std.Adam\"]"}) {
    EXPECT_THAT(trial_names({.axes = {std::string("optimizer.path=") + list}}),
                ElementsAre("path=std.SGD", "path=std.Adam"));
  }
}

RC_GTEST_PROP(Trials, AnyTextsGetFoldersOfTheirOwnAndReachTheConfigUnchanged, ()) {
  const auto texts = *rc::gen::nonEmpty(rc::gen::container<std::set<std::string>>(
      rc::gen::container<std::string>(rc::gen::elementOf(std::string("a1./_ ,=$\"\\\n#]")))));
  core::Value list;
  detail::make_list(list);
  for (const std::string& text : texts) {
    list.items.push_back(core::make_string(text));
  }
  const auto trials = cli::plan_trials({.axes = {"key=" + core::to_inline_toml(list)}});
  RC_ASSERT(trials.size() == texts.size());
  for (auto text = texts.begin(); const cli::Trial& trial : trials) {
    RC_ASSERT(trial.name.starts_with("key="));
    RC_ASSERT(trial.name.find_first_of("/ \n$\"") == std::string::npos);
    RC_ASSERT(trial.name.size() < std::size_t{255});
    RC_ASSERT(core::parse_override(trial.overrides[0]).items[0].text == *text++);
  }
}

TEST(Trials, ALargerSampleStartsWithTheSmallerOneInAnyOrderOfKeys) {
  const Words axes = {"lr={log_uniform=[1e-4, 1]}", "depth=[1, 2, 3]"};
  Words larger = trial_names({.axes = {axes[1], axes[0]}, .trials = 9});
  larger.resize(4);
  EXPECT_EQ(trial_names({.axes = axes, .trials = 4}), larger);
  EXPECT_NE(trial_names({.axes = axes, .trials = 4, .seed = 1}), larger);
  EXPECT_THAT(trial_names({.axes = {axes[1]}, .trials = 3}),
              ::testing::UnorderedElementsAre("depth=1", "depth=2", "depth=3"));
}

TEST(Trials, RangesHaveTheirDistributions) {
  constexpr std::size_t kCount = 2000;
  const auto distance = [](const std::vector<double>& sorted, const auto& cdf) {
    double largest = 0;
    for (std::size_t index = 0; index < kCount; ++index) {
      largest =
          std::max(largest, std::abs(cdf(sorted[index]) - (static_cast<double>(index) / kCount)));
    }
    return largest;
  };
  // Kolmogorov and Smirnov's bound at 1%.
  const double bound = 1.63 / std::sqrt(kCount);
  EXPECT_LT(distance(drawn_numbers("{log_uniform=[1e-5, 0.1]}", kCount),
                     [](double x) { return (std::log10(x) + 5) / 4; }),
            bound);
  EXPECT_LT(distance(drawn_numbers("{uniform=[0, 1]}", kCount), [](double x) { return x; }), bound);
  EXPECT_LT(distance(drawn_numbers("{uniform=[0.9999, 0.99999]}", kCount),
                     [](double x) { return (x - 0.9999) / 9e-5; }),
            bound);
  const std::vector<double> whole = drawn_numbers("{uniform=[-1, 2]}", kCount);
  for (const int number : {-1, 0, 1, 2}) {
    EXPECT_NEAR(std::ranges::count(whole, number), kCount / 4.0, 60);
  }
}

TEST(Trials, MistakesAreNamed) {
  const auto error = [](const Words& axes, std::size_t trials = 0) {
    return error_of([&] { cli::plan_trials({.axes = axes, .trials = trials}); });
  };
  for (const char* text :
       {"lr", "lr=1,2", "lr=[]", "lr=[1, 2", "lr={normal=[0, 1]}", "lr={uniform=[1]}"}) {
    EXPECT_THAT(error({text}), has("give a list")) << text;
  }
  EXPECT_THAT(error({"lr=[0.1, 1e-1]"}), has("0.1 is listed twice"));
  EXPECT_THAT(error({"a.b=[1]", "a.\"b\"=[2]"}), has("names a.b twice"));
  EXPECT_THAT(error({"lr={uniform=[0, 0.5]}"}), has("--trials 20"));
  EXPECT_THAT(error({"lr={log_uniform=[0, 1]}"}, 2), has("above 0"));
  EXPECT_THAT(error({"lr={uniform=[1, nan]}"}, 2), has("LOW below HIGH"));
  EXPECT_THAT(error({"lr=[1, 2]"}, 3), has("more than the 2 combinations"));
  Words many;
  for (int key = 0; key < 70; ++key) {
    many.push_back("k" + std::to_string(key) + "=[1, 2]");
  }
  EXPECT_THAT(error(many), has("more than 10,000 combinations"));
}

}  // namespace
}  // namespace trainer::test
