#include "tests/support/sandbox.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace trainer::test {

fs::path source_folder() { return TRAINER_SOURCE_DIR; }
fs::path build_folder() { return TRAINER_BUILD_DIR; }
fs::path reference_folder() {
  return source_folder().parent_path() / "shared/reference/fullsubnet";
}

std::string read(const fs::path& file) {
  const std::ifstream in(file, std::ios::binary);
  EXPECT_TRUE(in.is_open()) << "cannot read " << file;
  std::ostringstream content;
  content << in.rdbuf();
  return content.str();
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

Sandbox::Sandbox() : before_(fs::current_path()) {
  std::string name = (fs::temp_directory_path() / "trainer тест 試験-XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) {
    throw std::runtime_error("cannot make " + name);
  }
  folder_ = name;
  fs::current_path(folder_);
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  fs::current_path(before_, ignored);
  fs::remove_all(folder_, ignored);
}

fs::path Sandbox::write(const fs::path& file, std::string_view content) {
  fs::create_directories(fs::absolute(file).parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace trainer::test
