// Joining a target's files for clang-tidy must neither hide a finding nor invent one.

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// A project whose unity build joins first.cpp and second.cpp, both of which start out clean.
class Lint : public WithPython {
 protected:
  static constexpr const char* kSecond = "#include <cstddef>\n\n#include \"sizes.h\"\n\n";

  Lint() {
    write("code/sizes.h", "#pragma once\n#include <cstddef>\nstd::size_t width();\n");
    // Its last line has no line break, and must not run into the next file's first.
    write("code/first.cpp", R"(#include <cstddef>
#include <utility>

#include "sizes.h"

namespace {
using std::pair;
}  // namespace

std::size_t width() { return pair(1U, 2U).first; }  // the end)");
    write("code/second.cpp", kSecond);
    const std::string code = fs::absolute("code");
    const fs::path unity =
        write("build/Unity/unity.cxx",
              fmt::format("#include \"{0}/first.cpp\"\n#include \"{0}/second.cpp\"\n", code));
    const Json entry = {{"file", fs::absolute(unity).string()},
                        {"command", TRAINER_COMPILER " -std=c++20 -o unity.o -c unity.cxx"}};
    write("build/compile_commands.json", Json::array({entry}).dump());
  }

  void SetUp() override {
    WithPython::SetUp();
    const char* environment = std::getenv("TRAINER_ENV");
    if (environment == nullptr || !fs::exists(fs::path(environment) / "bin/clang-tidy")) {
      GTEST_SKIP() << "TRAINER_ENV names no environment with clang-tidy; tools/test sets it";
    }
  }

  static Outcome lint(const Words& flags = {}) {
    return Process(Words{interpreter(), source_folder() / "tools/lib/tidy.py", "build", "cache"} +
                   flags)
        .wait();
  }

  static std::string findings_in_second(const std::string& text, const Words& flags = {}) {
    write("code/second.cpp", kSecond + text);
    const Outcome outcome = lint(flags);
    EXPECT_EQ(outcome.status, 1) << outcome;
    return outcome.out;
  }
};

TEST_F(Lint, PassesFilesThatIncludeTheSameHeadersAndNoticesWhenOneChanges) {
  const Outcome clean = lint();
  EXPECT_EQ(clean.status, 0) << clean;
  EXPECT_THAT(clean.out, has("2 files in 1 groups"));
  write("code/sizes.h", read("code/sizes.h") + "int BadName();\n");
  // Twice, since a failure must not be remembered as a pass.
  for (const Outcome& outcome : {lint(), lint()}) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, has("code/sizes.h:4:5", "readability-identifier-naming"));
  }
}

TEST_F(Lint, ReportsFindingsOfTheMainFileAtTheirRealLines) {
  EXPECT_THAT(findings_in_second("#include <cstddef>\nusing std::byte;\n"),
              has("code/second.cpp:5:1", "readability-duplicate-include", "code/second.cpp:6:12",
                  "misc-unused-using-decls"));
}

TEST_F(Lint, OfEachFileFindsWhatAFileBorrowsFromItsNeighbour) {
  const Outcome clean = lint({"--each-file"});
  EXPECT_EQ(clean.status, 0) << clean;
  EXPECT_THAT(findings_in_second("const pair<int, int> kBoth;\n", {"--each-file"}),
              has("code/second.cpp:5:7", "no template named 'pair'"));
  EXPECT_THAT(findings_in_second("#include <utility>\nusing std::pair;\n", {"--each-file"}),
              has("code/second.cpp:6:12", "misc-unused-using-decls"));
}

}  // namespace
}  // namespace trainer::test
