// The rules of docs/architecture.md, checked on the sources and on what they build.

#include <regex>
#include <set>

#include "core/base/text.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Graph = std::map<std::string, std::set<std::string>>;

/// Each C++ file under a folder of the project, with the project's headers that it includes.
Graph includes_under(const std::string& folder) {
  const std::regex include(R"re(#include "((core|plugins|sdk|tools|tests)/[^"]+)")re");
  Graph graph;
  for (const auto& entry : fs::recursive_directory_iterator(source_folder() / folder)) {
    if (entry.path().extension() == ".h" || entry.path().extension() == ".cpp") {
      auto& included = graph[entry.path().lexically_relative(source_folder())];
      for (const std::string& line : core::split(read(entry), '\n')) {
        if (std::smatch match; line.starts_with('#') && std::regex_match(line, match, include)) {
          included.insert(match[1]);
        }
      }
    }
  }
  return graph;
}

/// Groups the files by `group_of`, and returns the groups that lie in a circle or depend on one.
std::set<std::string> in_a_circle(const Graph& files, std::string (*group_of)(fs::path)) {
  Graph groups;
  for (const auto& [file, included] : files) {
    for (const std::string& header : included) {
      groups[group_of(file)].insert(group_of(header));
    }
    groups[group_of(file)].erase(group_of(file));
  }
  const auto is_free = [&](const auto& group) {
    return std::ranges::none_of(group.second,
                                [&](const auto& used) { return groups.contains(used); });
  };
  while (std::erase_if(groups, is_free) > 0) {
  }
  const auto names = std::views::keys(groups);
  return {names.begin(), names.end()};
}

std::string module_of(fs::path file) { return file.replace_extension(); }
std::string folder_of(fs::path file) { return file.remove_filename(); }

TEST(Layout, IncludesPointOneWay) {
  for (const auto& [folder, other] :
       {std::pair{"core", "sdk/"}, {"plugins", "sdk/"}, {"sdk", "sdk/"}, {"tools", "core/"}}) {
    for (const auto& [file, included] : includes_under(folder)) {
      for (const std::string& header : included) {
        EXPECT_TRUE(header.starts_with(folder) || header.starts_with(other) ||
                    header.starts_with("sdk/"))
            << file << " includes " << header;
      }
    }
  }
}

TEST(Layout, TheCoreHasNoImportCircle) {
  ASSERT_EQ(in_a_circle({{"a.cpp", {"b.h"}}, {"b.cpp", {"a.h"}}}, module_of).size(), 2);
  const Graph files = includes_under("core");
  ASSERT_GT(files.size(), 100);
  EXPECT_THAT(in_a_circle(files, module_of), ElementsAre());
  EXPECT_THAT(in_a_circle(files, folder_of), ElementsAre());
}

TEST(Layout, NoBinaryNamesTheFolderOfItsSources) {
  for (const char* folder : {"bin", "lib"}) {
    for (const auto& entry : fs::recursive_directory_iterator(build_folder() / folder)) {
      if (entry.is_regular_file() && read(entry).starts_with("\177ELF")) {
        for (const char* sources : {"core", "plugins", "sdk", "tools"}) {
          EXPECT_EQ(read(entry).find((source_folder() / sources).string()), std::string::npos)
              << entry;
        }
      }
    }
  }
}

/// A copy of the build with its component plugins, and without any runtime plugin.
class WithoutRuntimePlugins : public EndToEnd {
 protected:
  WithoutRuntimePlugins() {
    fs::create_directories("bare/bin");
    fs::create_directories("bare/lib/trainer");
    fs::copy_file(build_folder() / "bin/trainer", "bare/bin/trainer");
    for (const char* part : {"share", "lib/libtrainer_sdk.so.1", "lib/trainer/plugins"}) {
      fs::create_symlink(build_folder() / part, fs::path("bare") / part);
    }
  }

  static Outcome bare(const Words& arguments) {
    return Process(surroundings() + Words{"bare/bin/trainer"} + arguments).wait();
  }
};

TEST_F(WithoutRuntimePlugins, TwoRanksTrainAsTheyDoWithThem) {
  const Words hello = {"-C", "hello", "-W", "2", "-o"};
  const Outcome outcome = bare(hello + Words{"without"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, has("in fp32, joined by gloo"));
  EXPECT_FALSE(fs::exists("without/tensorboard"));
  trainer(hello + Words{"with"});
  EXPECT_LT(largest_difference(weights("with"), weights("without")), 1e-3);

  EXPECT_THAT(bare(hello + Words{"other", "-d", "shm"}).err, has("no shm backend"));
  EXPECT_THAT(bare({"--export", "with", "-o", "a.pt"}).err,
              has("must end in one of: .onnx, .pt2, .torchscript, .safetensors\n"));
}

TEST_F(WithoutRuntimePlugins, AResumeLeavesTheEventFilesForALaterOne) {
  const Words run = {"-C", "base.toml", "-o", "run"};
  trainer(run);
  const fs::path events = fs::directory_iterator("run/tensorboard")->path();
  const std::string before = read(events);
  EXPECT_EQ(bare(run + Words{"-R"} + set({"trainer.train.epochs=2"})).status, 0);
  train("run", Words{"-R"} + set({"trainer.train.epochs=3"}));
  EXPECT_EQ(read(events), before);
}

TEST_F(WithoutRuntimePlugins, OneThatCannotBeLoadedIsNamed) {
  write("bare/lib/trainer/kernels/broken.so", "no library");
  const Outcome outcome = bare({"-C", "base.toml", "--dry-run"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, has("kernels/broken.so is refused", "remove that file"));
}

}  // namespace
}  // namespace trainer::test
