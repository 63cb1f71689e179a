#include "tools/common/version.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using cli::satisfies;

TEST(Versions, CompareByNumberWithAbsentOnesAsZeros) {
  EXPECT_TRUE(satisfies("1.10.0", ">=1.2"));
  EXPECT_TRUE(satisfies("1.2", "==1.2.0"));
  EXPECT_TRUE(satisfies("1.2.1", ">1.2"));
  EXPECT_TRUE(satisfies("1.2.0", "<=1.2"));
  EXPECT_TRUE(satisfies("1.9.9", " >= 1.2 , < 2, != 1.5"));
  EXPECT_FALSE(satisfies("2.0.0", ">=1.2,<2"));
  EXPECT_FALSE(satisfies("1.1.9", ">=1.2"));
  EXPECT_FALSE(satisfies("1.2.1", "==1.2"));
  EXPECT_FALSE(satisfies("1.2.0", ">1.2"));
  EXPECT_FALSE(satisfies("1.5.0", "!=1.5"));
}

TEST(Versions, TakeWildcardsAndSuffixes) {
  EXPECT_TRUE(satisfies("1.2.7", "==1.2.*"));
  EXPECT_FALSE(satisfies("1.20.0", "==1.2.*"));
  EXPECT_FALSE(satisfies("1.2.7", "!=1.*"));
  EXPECT_TRUE(satisfies("1.2.0+cuda", "==1.2"));
  EXPECT_FALSE(satisfies("1.2.0-rc1", ">=1.2"));
  EXPECT_TRUE(satisfies("1.2.0-rc1", ">1.1"));
  EXPECT_FALSE(satisfies("2.0.0-rc1", "<2"));
}

TEST(Versions, RefuseWhatIsNoRequirement) {
  for (const char* wrong : {"", ",", "1.2", "=1.2", "^1.2", "~=1.2", "=>1", ">=", ">=1.", ">=1.*",
                            ">=v1", ">=-1", ">=9, x", ">=1 <2", ">=99999999999999999999"}) {
    EXPECT_THAT(error_of([&] { satisfies("1.2.0", wrong); }), has("is not a requirement")) << wrong;
  }
}

}  // namespace
}  // namespace trainer::test
