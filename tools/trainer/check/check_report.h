#pragma once

#include <string_view>

#include "tools/common/names.h"

namespace trainer::cli {

/// Prints the result of each check of --check-plugin as it comes, so that a crash loses none.
class CheckReport {
 public:
  static void pass(std::string_view check, std::string_view detail);
  static void warn(std::string_view check, std::string_view detail);
  static void skip(std::string_view check, std::string_view detail);
  void fail(std::string_view check, std::string_view detail);

  int exit_status() const;

 private:
  bool failed_ = false;
};

}  // namespace trainer::cli
