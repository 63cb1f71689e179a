#include "plugins/pytorch/expression.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

c10::IValue value_of(const std::string& text) {
  return pytorch::Expression::parse(text).value().evaluate(
      [](const std::string& name) { return name == "pair_x_0.1" ? 10 : 7; });
}

// The results are Python's.
TEST(SizeExpression, FollowsPython) {
  const std::vector<std::pair<std::string, c10::IValue>> cases = {
      {"-7 // 2", -4},
      {"-7 % 3", 2},
      {"7 % (-3)", -2},
      {"7 / 2", 3.5},
      {"2 ** 3 ** 2", 512},
      {"-2 ** 2", -4},
      {"2 ** (-1)", 0.5},
      {"10 - 3 - 2", 5},
      {"1 + 2*3 == 7 and not 1 > 2", true},
      {"9223372036854775807 - 1", INT64_MAX - 1},
      {"math.trunc(-2.5)", -2},
      {"math.ceil(2.1)", 3},
      {"max(1, 5, 3)", 5},
      {"min(2, 1.5)", 1.5},
      {"(L['pair']['x'][0].size()[1] % 4) != 0", true},
      {"Add(Mul(Integer(2), Symbol('s7', positive=True, integer=True)), Integer(-1))", 13}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(value_of(text), expected) << text;
  }
  EXPECT_THAT(error_of([] { value_of("1 // 0"); }), has("divided by zero"));
}

TEST(SizeExpression, GivesNothingForOtherPython) {
  for (const std::string text :
       {"", "1 +", "(1", "1 < 2 < 3", "open('x')", "L['x'].stride()[0]", "1 if 2 else 3"}) {
    EXPECT_FALSE(pytorch::Expression::parse(text)) << text;
  }
  EXPECT_FALSE(pytorch::Expression::parse(std::string(1'000'000, '(')));
}

}  // namespace
}  // namespace trainer::test
