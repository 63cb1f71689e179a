#include "core/config/load.h"

#include "core/config/expand_path.h"
#include "core/config/parse.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

class ConfigLoad : public Sandbox {
 protected:
  static nlohmann::json load(const fs::path& file, const std::vector<std::string>& overrides = {}) {
    return core::to_json(core::load_config(file, overrides));
  }
  static std::string error_in(std::string_view text,
                              const std::vector<std::string>& overrides = {}) {
    return error_of([&] { load(write("bad.toml", text), overrides); });
  }
};

TEST_F(ConfigLoad, TablesMergeWhileListsAndScalarsReplace) {
  write("common/root.toml", "[a]\nx = 1\ny = [1, 2]\n[a.b]\nz = true\n");
  write("common/middle.toml", "inherit = 'root.toml'\n[a]\ny = [3]\n");
  write("train/leaf.toml", "inherit = '../common/middle.toml'\n[a.b]\nw = 'new'\n");
  EXPECT_EQ(load("train/leaf.toml"),
            R"({"a": {"x": 1, "y": [3], "b": {"z": true, "w": "new"}}})"_json);
}

TEST_F(ConfigLoad, LaterParentsWinAndMayShareAnAncestor) {
  write("root.toml", "r = 0\n");
  write("one.toml", "inherit = 'root.toml'\nr = 1\nx = 1\ny = 1\n");
  write("two.toml", "inherit = 'root.toml'\ny = 2\n");
  EXPECT_EQ(load(write("leaf.toml", "inherit = ['one.toml', 'two.toml']\n")),
            R"({"r": 1, "x": 1, "y": 2})"_json);
}

TEST_F(ConfigLoad, InheritsThroughAThousandFiles) {
  write("0.toml", "first = true\n");
  for (int level = 1; level <= 1000; ++level) {
    write(std::to_string(level) + ".toml",
          "inherit = '" + std::to_string(level - 1) + ".toml'\nlevel = " + std::to_string(level));
  }
  EXPECT_EQ(load("999.toml"), R"({"first": true, "level": 999})"_json);
  EXPECT_THAT(error_of([] { load("1000.toml"); }), has("limited to 1000 files"));
}

TEST_F(ConfigLoad, InheritFalseDropsWhatThatTableInherited) {
  write("base.toml", "[loss]\npath = 'a'\nargs.alpha = 1\n[other]\nkept = 1\n");
  write("swap.toml", "[loss]\ninherit = false\npath = 'b'\n");
  const auto expected = R"({"loss": {"path": "b"}, "other": {"kept": 1}})"_json;
  EXPECT_EQ(load(write("child.toml", "inherit = 'base.toml'\n" + read("swap.toml"))), expected);
  EXPECT_EQ(load(write("mixed.toml", "inherit = ['base.toml', 'swap.toml']")), expected);
  EXPECT_EQ(load("base.toml", {"loss.path=b", "loss.inherit=false"}), expected);
  EXPECT_EQ(load("base.toml", {"loss=false", "loss.path=b"}), expected);
  EXPECT_EQ(load("base.toml", {"loss.beta=1", "loss={ inherit = false, path = 'b' }"}), expected);
}

TEST_F(ConfigLoad, LooksBesideTheFileAndThenInTheWorkingDirectory) {
  write("base.toml", "from = 'working directory'");
  write("train/leaf.toml", "inherit = 'base.toml'");
  EXPECT_EQ(load("train/leaf.toml")["from"], "working directory");
  write("train/base.toml", "from = 'beside'");
  EXPECT_EQ(load("train/leaf.toml")["from"], "beside");
  fs::create_directory("links");
  fs::create_symlink("../train/leaf.toml", "links/leaf.toml");
  EXPECT_EQ(load("links/leaf.toml")["from"], "beside");
  EXPECT_EQ(load(write("same/base.toml", "inherit = 'base.toml'"))["from"], "working directory");
}

TEST_F(ConfigLoad, TakesABomCrlfAndOtherScripts) {
  write("общий базовый.toml", "\xEF\xBB\xBF[meta]\r\nnote = \"学習 実験\"  # 速い。\r\n");
  EXPECT_EQ(load(write("my config.toml", "\xEF\xBB\xBFinherit = \"общий базовый.toml\"\r\n")),
            R"({"meta": {"note": "学習 実験"}})"_json);
}

TEST_F(ConfigLoad, RefusesOtherEncodingsWithARemedy) {
  using namespace std::string_view_literals;
  for (const auto text : {"\xFF\xFEx\0=\0001\0"sv, "\xFE\xFF\0x\0=\0001"sv, "x\0=\0001\0"sv}) {
    EXPECT_THAT(error_in(text), has("bad.toml:1:", "UTF-16", "save it as UTF-8"));
  }
  EXPECT_THAT(error_in("a = 1\nnote = 'caf\xE9 noir'\n"),
              has("bad.toml:2:", "save the file as UTF-8"));
}

TEST_F(ConfigLoad, NamesTheLineOfEachMistake) {
  write("other.toml", "\n\ninherit = 'bad.toml'\n");
  EXPECT_THAT(error_in("inherit = 'other.toml'"),
              has("other.toml:3:", "bad.toml -> other.toml -> bad.toml", "remove"));
  EXPECT_THAT(error_in("inherit = './bad.toml'"), has("bad.toml:1:", "cycle"));
  EXPECT_THAT(error_in("\ninherit = 'absent.toml'"), has("bad.toml:2:", "absent.toml", "beside"));
  EXPECT_THAT(error_in("inherit = 3"), has("bad.toml:1:", "a file name"));
  EXPECT_THAT(error_in("[meta]\ninherit = 'other.toml'"), has("bad.toml:2:", "at the top"));
  EXPECT_THAT(error_in("a = 1\nb = True\n"), has("bad.toml:2:", "lower case"));
  EXPECT_THAT(error_in("a = \"C:\\data\"\n"), has("bad.toml:1:", "single quotes"));
  EXPECT_THAT(error_in("a = 1\nb\u00a0= 2\n"), has("bad.toml:2:", "no-break space"));
  EXPECT_THAT(error_in("a = 1\rb = 2\r"), has("carriage return alone"));
  EXPECT_THAT(error_of([] { load("absent.toml"); }), has("absent.toml", "No such file"));
}

TEST_F(ConfigLoad, UnquotedLettersOfOtherScriptsAreSyntaxErrorsInFilesAndTextInFlags) {
  for (const char* text : {"[!x]", "[é]", "ключ = 1", "a = λ", "a = 1é"}) {
    EXPECT_THAT(error_in(text), has("bad.toml:1:")) << text;
  }
  EXPECT_EQ(load(write("a.toml", ""), {"a=привет", "b=1é"}), R"({"a": "привет", "b": "1é"})"_json);
}

TEST_F(ConfigLoad, SetTakesTomlOrABareString) {
  EXPECT_EQ(load(write("a.toml", "[t]\nx = 1\nkept = 2"),
                 {"t.x=2.5", "t.list=[1, 2]", "t.word=two words", "t.quoted='3'", "t.url=a=b",
                  "t.empty=", "t.\"a.b\"=true", "t.x=3.5", "u={ v = 1 }"}),
            R"({"t": {"x": 3.5, "kept": 2, "list": [1, 2], "word": "two words", "quoted": "3",
                      "url": "a=b", "empty": "", "a.b": true}, "u": {"v": 1}})"_json);
}

TEST_F(ConfigLoad, SetNeverLetsTextBecomeASecondKey) {
  EXPECT_EQ(load(write("a.toml", ""), {"note=1\nseed = 2"}), R"({"note": "1\nseed = 2"})"_json);
  for (const char* assignment : {"no_value", "=1", "a b=1", "[a]\nb=1", "# a=1"}) {
    EXPECT_THAT(error_in("", {assignment}), has("expected KEY=VALUE")) << assignment;
  }
}

TEST_F(ConfigLoad, RefusesWhatIsPastItsLimits) {
  std::string deep_key = "a";
  std::string wide_table;
  for (int count = 0; count < 200'000; ++count) {
    deep_key += ".a";
    wide_table += "k" + std::to_string(count) + "=1\n";
  }
  EXPECT_THAT(error_in(deep_key + " = 1"), has("nested more than 64"));
  EXPECT_THAT(error_in("t = { s = \"\"\"\n\"\"\", " + deep_key + " = 1 }"),
              has("nested more than 64"));
  EXPECT_THAT(error_in("a = " + std::string(100, '[') + std::string(100, ']')),
              has("nested more than 64"));
  EXPECT_THAT(error_in("a = " + std::string(100'000, '[')), has("bad.toml:1:", "depth"));
  EXPECT_THAT(error_in(wide_table), has("more than 4096 keys"));
  EXPECT_THAT(error_of([] { load("/dev/zero"); }), has("larger than the limit"));
}

TEST(ConfigPaths, ExpandHomeAndVariables) {
  ::setenv("HOME", "/home/user", 1);
  ::setenv("PLACE", "/data/$HOME", 1);
  ::setenv("BLANK", "", 1);
  ::unsetenv("ABSENT");
  EXPECT_EQ(core::expand_path("~/a/~"), "/home/user/a/~");
  EXPECT_EQ(core::expand_path("$PLACE/x"), "/data/$HOME/x");
  EXPECT_EQ(core::expand_path("${PLACE}x"), "/data/$HOMEx");
  EXPECT_EQ(core::expand_path("${ABSENT:-${BLANK:-~/c}}/d"), "/home/user/c/d");
  EXPECT_EQ(core::expand_path("$$PLACE/5$/$1"), "$PLACE/5$/$1");
  EXPECT_THAT(error_of([] { core::expand_path("$ABSENT/x"); }), has("ABSENT is not set"));
  EXPECT_THAT(error_of([] { core::expand_path("${PLACE"); }), has("no closing"));
}

}  // namespace
}  // namespace trainer::test
