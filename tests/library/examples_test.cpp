#include "core/base/text.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using LibraryExamples = EndToEnd;

double last_number(const std::string& output) {
  return std::stod(output.substr(output.rfind(": ") + 2));
}

TEST_F(LibraryExamples, BuildFromAnInstallAndLearn) {
  const Outcome installed =
      Process({TRAINER_CMAKE, "--install", build_folder(), "--prefix", fs::absolute("first")})
          .wait();
  ASSERT_EQ(installed.status, 0) << installed;
  const Outcome built = script(R"(
      mv first moved
      cp -r moved/share/trainer/examples .
      moved/bin/trainer --build-plugin examples -- -DCMAKE_BUILD_TYPE=None)");
  ASSERT_EQ(built.status, 0) << built;

  const Outcome balanced = script("examples/build/cart_pole");
  ASSERT_EQ(balanced.status, 0) << balanced;
  EXPECT_LT(last_number(core::split(balanced.out, '\n').front()), 40);
  EXPECT_GT(last_number(balanced.out), 150);

  const Outcome alone = script("examples/build/surrogate alone 600");
  ASSERT_EQ(alone.status, 0) << alone;
  EXPECT_LT(last_number(alone.out), 0.3);

  if (!fs::exists(TRAINER_MPIRUN)) {
    GTEST_SKIP() << "there is no mpirun for the rest";
  }
  const Outcome ranks = script(R"(
      run() { "$MPIRUN" --allow-run-as-root --oversubscribe -n 2 examples/build/surrogate "$@"; }
      run whole 50
      run broken 21
      run broken 50)",
                               {"MPIRUN=" TRAINER_MPIRUN});
  ASSERT_EQ(ranks.status, 0) << ranks;
  EXPECT_EQ(summary("whole")["world_size"], 2);
  EXPECT_EQ(summary("whole")["samples"], 50 * 2 * 16);
  EXPECT_EQ(largest_difference(weights("whole"), weights("broken")), 0);
}

}  // namespace
}  // namespace trainer::test
