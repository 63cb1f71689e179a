#include "tools/trainer/check/check_report.h"

#include <fmt/ranges.h>

#include <iostream>

#include "core/base/text.h"

namespace trainer::cli {
namespace {

void print_result(std::string_view verdict, std::string_view check, std::string_view detail) {
  const std::string head = fmt::format("{:<9}{:<11}", verdict, check);
  const std::string line_break = "\n" + std::string(head.size(), ' ');
  std::cout << fmt::format("{}{}\n", head, fmt::join(split(detail, '\n'), line_break))
            << std::flush;
}

}  // namespace

void CheckReport::pass(std::string_view check, std::string_view detail) {
  print_result("ok", check, detail);
}

void CheckReport::warn(std::string_view check, std::string_view detail) {
  print_result("warning", check, detail);
}

void CheckReport::skip(std::string_view check, std::string_view detail) {
  print_result("skipped", check, detail);
}

void CheckReport::fail(std::string_view check, std::string_view detail) {
  print_result("FAILED", check, detail);
  failed_ = true;
}

int CheckReport::exit_status() const { return failed_ ? kExitMistake : kExitDone; }

}  // namespace trainer::cli
