#include "core/report/verdicts.h"

#include <fmt/ranges.h>

#include <iostream>

#include "core/base/error.h"
#include "core/base/text.h"

namespace trainer::core {
namespace {

void print(std::string_view verdict, std::string_view check, std::string_view detail) {
  const std::string head = fmt::format("{:<9}{:<11}", verdict, check);
  const std::string line_break = "\n" + std::string(head.size(), ' ');
  std::cout << fmt::format("{}{}\n", head, fmt::join(split(detail, '\n'), line_break))
            << std::flush;
}

}  // namespace

void Verdicts::pass(std::string_view check, std::string_view detail) { print("ok", check, detail); }

void Verdicts::warn(std::string_view check, std::string_view detail) {
  print("warning", check, detail);
}

void Verdicts::skip(std::string_view check, std::string_view detail) {
  print("skipped", check, detail);
}

void Verdicts::fail(std::string_view check, std::string_view detail) {
  print("FAILED", check, detail);
  failed_ = true;
}

int Verdicts::exit_status() const { return failed_ ? kExitMistake : kExitDone; }

}  // namespace trainer::core
