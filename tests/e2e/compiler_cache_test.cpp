// The presets' settings for ccache, tried on a project of one file and a precompiled header.

#include <cstdlib>

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class CompilerCache : public Sandbox {
 protected:
  void SetUp() override {
    const char* environment = std::getenv("TRAINER_ENV");
    if (environment == nullptr || !fs::exists(fs::path(environment) / "bin/clang++")) {
      GTEST_SKIP() << "TRAINER_ENV names no environment with Clang; tools/test sets it";
    }
  }

  static void make_clone(const fs::path& clone) {
    write(clone / "CMakePresets.json", read(source_folder() / "CMakePresets.json"));
    write(clone / "CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
project(Small CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_executable(small main.cpp)
target_compile_options(small PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
target_precompile_headers(small PRIVATE <cstddef>)
)");
    write(clone / "main.cpp", "int main() { return sizeof(std::byte) - 1; }\n");
  }

  /// Builds into an empty folder, and gives ccache's account of each compile.
  static std::string build_afresh(const fs::path& clone) {
    fs::remove_all(clone / "build");
    fs::remove("stats.log");
    const Words cmake = {"CCACHE_DIR=" + fs::absolute("cache").string(),
                         "CCACHE_STATSLOG=" + fs::absolute("stats.log").string(),
                         // As someone may have set it who keeps several clones side by side.
                         "CCACHE_BASEDIR=" + fs::current_path().string(), TRAINER_CMAKE};
    const Outcome configured = Process(cmake + Words{"--preset", "default", "-S", clone}).wait();
    EXPECT_EQ(configured.status, 0) << configured;
    const Outcome built = Process(cmake + Words{"--build", clone / "build"}).wait();
    EXPECT_EQ(built.status, 0) << built;
    return read("stats.log");
  }
};

TEST_F(CompilerCache, ServesAllOfASecondBuildAndNothingThatNeedsAnotherClone) {
  make_clone("first");
  EXPECT_THAT(build_afresh("first"), has("cache_miss"));
  EXPECT_THAT(build_afresh("first"),
              AllOf(has("main.cpp\ndirect_cache_hit"), Not(has("cache_miss"))));

  // A precompiled header names the files that it was made from, by their absolute paths.
  fs::remove_all("first");
  make_clone("second");
  EXPECT_THAT(build_afresh("second"), Not(has("cache_hit")));
}

}  // namespace
}  // namespace trainer::test
