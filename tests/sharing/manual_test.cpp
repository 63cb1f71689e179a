#include <regex>
#include <sstream>

#include "core/base/text.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

struct Block {
  std::string language;
  std::string text;
};

/// The fenced blocks of a page, but for those after a line that starts with "<!-- not run:".
std::vector<Block> blocks_of(const fs::path& page) {
  std::vector<Block> blocks;
  std::istringstream lines(read(page));
  std::string before;
  for (std::string line; std::getline(lines, line); before = line) {
    if (line.starts_with("```")) {
      Block block{.language = line.substr(3), .text = ""};
      while (std::getline(lines, line) && line != "```") {
        block.text += line + "\n";
      }
      if (!before.starts_with("<!-- not run:")) {
        blocks.push_back(block);
      }
    }
  }
  return blocks;
}

std::vector<fs::path> pages() {
  std::vector<fs::path> found = {source_folder() / "README.md"};
  for (const auto& entry : fs::directory_iterator(source_folder() / "docs")) {
    if (entry.path().extension() == ".md") {
      found.push_back(entry.path());
    }
  }
  std::ranges::sort(found);
  return found;
}

std::vector<fs::path> pages_with_examples() {
  std::vector<fs::path> found = pages();
  std::erase_if(found, [](const fs::path& page) {
    return std::ranges::all_of(blocks_of(page), [](const Block& block) {
      return block.language == "text" || block.language == "mermaid";
    });
  });
  return found;
}

class ManualPage : public WithPython, public ::testing::WithParamInterface<fs::path> {
 protected:
  void SetUp() override {
    if (read(GetParam()).find("```python") != std::string::npos) {
      WithPython::SetUp();
    }
  }
};

/// Shell blocks run in order. Any other code names its file in its first line, and a shell block
/// after it must use that file.
TEST_P(ManualPage, WorksAsWritten) {
  if (GetParam().stem() == "debugging" && script("command -v gdb").status != 0) {
    GTEST_SKIP() << "gdb is not installed";
  }
  int scripts = 0;
  bool has_unused_file = false;
  for (const auto& [language, text] : blocks_of(GetParam())) {
    if (language == "sh") {
      const Outcome outcome = script(text, with_python() + Words{"TRAINER_PLUGIN_PATH="});
      ASSERT_EQ(outcome.status, 0) << text << outcome;
      ++scripts;
      has_unused_file = false;
    } else if (language != "text") {
      const Words first = core::split(text.substr(0, text.find('\n')), ' ');
      ASSERT_EQ(first.size(), 2) << "this block names no file:\n" << text;
      write(first.back(), text);
      has_unused_file = true;
    }
  }
  EXPECT_GT(scripts, 0);
  EXPECT_FALSE(has_unused_file);
}

INSTANTIATE_TEST_SUITE_P(Each, ManualPage, ::testing::ValuesIn(pages_with_examples()),
                         [](const auto& page) {
                           return std::regex_replace(page.param.stem().string(), std::regex("-"),
                                                     "_");
                         });

using Manual = WithPython;

TEST_F(Manual, LinksLeadToFiles) {
  const std::regex link(R"(\]\(([^)#:]+)[)#])");
  for (const fs::path& page : pages()) {
    const std::string text = read(page);
    for (std::sregex_iterator match(text.begin(), text.end(), link), end; match != end; ++match) {
      EXPECT_TRUE(fs::exists(page.parent_path() / match->str(1))) << page << ": " << match->str(1);
    }
  }
}

TEST_F(Manual, HasTheComponentsAsTheyAreDeclared) {
  const Outcome outcome = Process({interpreter(), source_folder() / "tools/lib/components_page.py",
                                   build_folder() / "bin/trainer"})
                              .wait();
  EXPECT_THAT(outcome.out, has("### `vision.CNN`")) << outcome;
  EXPECT_TRUE(outcome.out == read(source_folder() / "docs/components.md"))
      << "run tools/components-page";
}

}  // namespace
}  // namespace trainer::test
