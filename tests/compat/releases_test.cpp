// What holds for every release, and for what release 1.1.0 has added.

#include <fstream>
#include <regex>

#include "core/base/text.h"
#include "core/plugin/elf.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Release : public EndToEnd, public ::testing::WithParamInterface<std::string> {
 protected:
  static fs::path folder() { return source_folder() / "tests/compat" / GetParam(); }
};

INSTANTIATE_TEST_SUITE_P(Each, Release, ::testing::Values("v1", "v1.1"), [](const auto& release) {
  return std::regex_replace(release.param, std::regex("\\."), "_");
});

TEST_P(Release, HasNotBeenEdited) {
  const Outcome outcome = script(
      R"(cd "$FROZEN"; find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)",
      {"FROZEN=" + folder().string()});
  EXPECT_EQ(outcome.out.substr(0, 64) + "\n", read(folder().string() + ".sha256"));
}

/// The declarations of each class's virtual functions, in their order.
std::map<std::string, Words> virtual_functions(const fs::path& header) {
  const std::string code = std::regex_replace(
      std::regex_replace(read(header), std::regex("//.*"), ""), std::regex(R"(\s+)"), " ");
  const std::regex part(R"(class TRAINER_API (\w+)|virtual [^;{]+)");
  std::map<std::string, Words> classes;
  std::string name;
  for (std::sregex_iterator match(code.begin(), code.end(), part), end; match != end; ++match) {
    if ((*match)[1].matched) {
      classes[name = match->str(1)];
    } else {
      classes[name].push_back(match->str());
    }
  }
  return classes;
}

TEST_P(Release, InterfacesKeepTheirVirtualFunctions) {
  std::size_t count = 0;
  for (const auto& entry : fs::directory_iterator(folder() / "include/trainer")) {
    if (entry.is_regular_file()) {
      const auto now =
          virtual_functions(source_folder() / "sdk/include/trainer" / entry.path().filename());
      for (const auto& [name, functions] : virtual_functions(entry)) {
        EXPECT_EQ(now.at(name), functions) << name;
        count += functions.size();
      }
    }
  }
  EXPECT_GT(count, 20);
}

/// Each argument keeps its name, type and default. Choices may be added, and bounds widened.
void expect_kept(const Json& then, const Json& now, const std::string& where) {
  for (const Json& old : then) {
    const std::string name = c10::str(where, " ", old["name"].get<std::string>());
    const auto found =
        std::ranges::find_if(now, [&](const Json& field) { return field["name"] == old["name"]; });
    ASSERT_NE(found, now.end()) << name;
    EXPECT_EQ(found->at("type"), old["type"]) << name;
    if (old.contains("default") && !old["default"].is_object()) {
      EXPECT_EQ(found->value("default", Json()), old["default"]) << name;
    }
    for (const Json& choice : old.value("choices", Json::array())) {
      EXPECT_THAT(found->at("choices"), ::testing::Contains(choice)) << name;
    }
    expect_kept(old.value("fields", Json::array()), found->value("fields", Json::array()), name);
  }
}

TEST_P(Release, BundledComponentsKeepTheirArguments) {
  const Json now = Json::parse(trainer({"--list-plugins", "--json"}).out)["components"];
  const std::vector<Json> then = read_lines(folder() / "components.jsonl");
  EXPECT_GE(then.size(), 50);
  for (const Json& old : then) {
    const auto found =
        std::ranges::find_if(now, [&](const Json& entry) { return entry["path"] == old["path"]; });
    ASSERT_NE(found, now.end()) << old["path"];
    EXPECT_EQ(found->at("kind"), old["kind"]);
    expect_kept(old["args"], found->at("args"), old["path"]);
  }
}

TEST_P(Release, SdkSymbolsAreOnlyEverAppended) {
  const std::string listed = read(source_folder() / "sdk/exports.txt");
  EXPECT_TRUE(listed.starts_with(read(folder() / "exports.txt")));
  std::ifstream library(build_folder() / "lib/libtrainer_sdk.so", std::ios::binary);
  EXPECT_THAT(core::ElfFile(library).exports(),
              ::testing::UnorderedElementsAreArray(core::split(listed, '\n')))
      << "append each new symbol to sdk/exports.txt, and raise TRAINER_SDK_LEVEL; remove none";
}

class Release11 : public WithPython {
 protected:
  Release11() {
    fs::copy(frozen() / "project", ".",
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }
  static fs::path frozen() { return source_folder() / "tests/compat/v1.1"; }
};

TEST_F(Release11, ProgramOnItsOwnHeadersTrainsAndPredicts) {
  const Outcome outcome =
      Process(surroundings() + Words{build_folder() / "tests/frozen_program"}).wait();
  // One step of SGD from zero on the inputs 1.5 and -1.5 makes the slopes -0.75 and 0.75.
  EXPECT_EQ(outcome.out, "0 1 high 0.75\n") << outcome;
}

TEST_F(Release11, RunsPredictAndResumeAsTheyDid) {
  ASSERT_EQ(trainer({"-P", "runs/table", "--predict", "people.csv", "-o", "out"}).status, 0);
  const Words then = core::split(read(frozen() / "expected/table/predictions.csv"), '\n');
  const Words now = core::split(read("out/predictions.csv"), '\n');
  ASSERT_EQ(now.size(), then.size());
  for (std::size_t line = 0; line < then.size(); ++line) {
    const Words cells = core::split(now[line], ',');
    for (std::size_t index = 0; const std::string& cell : core::split(then[line], ',')) {
      if (const std::string& own = cells.at(index++); own != cell) {
        EXPECT_NEAR(std::stod(own), std::stod(cell), 1e-4);
      }
    }
  }
  for (const std::string name : {"table", "lora"}) {
    const Outcome outcome = trainer({"-C", name + ".toml", "-W", "2", "-R"});
    EXPECT_THAT(outcome.out, has("checkpoints/step-5", "done at step 9")) << outcome;
    EXPECT_THAT(outcome.err, Not(has("other data")));
    trainer({"--export", "runs/" + name, "-o", name + ".safetensors"});
    const fs::path expected = frozen() / "expected" / name;
    EXPECT_LT(
        largest_difference(weights(name + ".safetensors"), weights(expected / "model.safetensors")),
        1e-4);
    EXPECT_THAT(column(metrics("runs/" + name, "train"), "loss"),
                ::testing::Pointwise(::testing::DoubleNear(1e-4),
                                     column(metrics(expected, "train"), "loss")));
  }
}

TEST_F(Release11, CommandLinesStillWork) {
  const Outcome outcome =
      script(R"(bash "$FROZEN/commands.sh")", with_python() + Words{"FROZEN=" + frozen().string()});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

}  // namespace
}  // namespace trainer::test
