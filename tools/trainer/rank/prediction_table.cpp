#include "tools/trainer/rank/prediction_table.h"

#include <fcntl.h>
#include <unistd.h>

namespace trainer::cli {
namespace {

std::string cell(std::int64_t number) { return std::to_string(number); }
std::string cell(double number) { return fmt::format("{:.7g}", number); }

std::string cell(std::string text) {
  // A spreadsheet would run such a cell as a formula. A label such as -1 is none.
  const std::size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos &&
      std::string_view("=+-@\t\r\n").find(text[first]) != std::string_view::npos &&
      (text[first] != '-' ||
       text.find_first_not_of("0123456789.", first + 1) != std::string::npos)) {
    text.insert(0, "'");
  }
  // Some spreadsheets split at a semicolon or a tab.
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) {
    return text;
  }
  std::string quoted = "\"";
  for (const char letter : text) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

}  // namespace

PredictionTable::~PredictionTable() { ::unlink(draft().c_str()); }

fs::path PredictionTable::draft() const {
  return folder_ / fmt::format(".part.{}.csv", ::getpid());
}

void PredictionTable::add_row(const fs::path& input, const Prediction::Row& row) {
  std::string header = "file";
  std::string line = cell(input.string());
  for (const auto& [name, value] : row) {
    header += ',' + cell(name);
    line += ',' + std::visit([](const auto& content) { return cell(content); }, value);
  }
  if (bytes_ == 0) {
    create_folder(folder_);
    file_.emplace(draft(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    header_ = header;
    line = header + "\n" + line;
  } else if (header != header_) {
    fail("its results have other columns than those of the earlier inputs");
  }
  line += '\n';
  bytes_ += line.size();
  file_.value().write(line);
}

void PredictionTable::drop_rows() {
  if (std::exchange(bytes_, kept_bytes_) != kept_bytes_) {
    fs::resize_file(draft(), kept_bytes_);
  }
}

std::optional<fs::path> PredictionTable::finish() {
  if (bytes_ == 0) {
    return std::nullopt;
  }
  fs::path target = folder_ / "predictions.csv";
  for (int number = 2; fs::exists(target); ++number) {
    target = folder_ / fmt::format("predictions-{}.csv", number);
  }
  file_.value().sync();
  fs::rename(draft(), target);
  return target;
}

}  // namespace trainer::cli
