#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace trainer::test {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

fs::path source_folder();
fs::path build_folder();
/// Values that other projects computed. Tests that need them skip where the folder is absent.
fs::path reference_folder();

std::string read(const fs::path& file);

/// The message of the exception that `action` throws, or "nothing was thrown".
std::string error_of(const std::function<void()>& action);

/// Matches a text that has all of `parts`.
template <class... Parts>
auto has(const Parts&... parts) {
  return AllOf(::testing::_, HasSubstr(std::string(parts))...);
}

/// A test with an empty working directory of its own. Its name has a space and other scripts in
/// it, so that every test also covers such paths.
class Sandbox : public ::testing::Test {
 protected:
  Sandbox();
  ~Sandbox() override;

  static fs::path write(const fs::path& file, std::string_view content);

 private:
  fs::path before_;
  fs::path folder_;
};

}  // namespace trainer::test
