#include "tools/trainer/compare/curves.h"

#include <fcntl.h>

// Long runs have gigabytes of lines, and this parser is several times as fast as nlohmann's.
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/src.hpp>
#include <cmath>
#include <cstring>
#include <optional>

namespace trainer::cli {
namespace {

/// Takes the numbers of one line from Boost.JSON's parser, which gives these functions their names.
struct LineHandler {
  using Code = boost::system::error_code;
  using Text = boost::json::string_view;
  // NOLINTBEGIN(readability-identifier-naming)
  static constexpr std::size_t max_object_size = -1;
  static constexpr std::size_t max_array_size = -1;
  static constexpr std::size_t max_key_size = -1;
  static constexpr std::size_t max_string_size = -1;
  // NOLINTEND(readability-identifier-naming)

  struct Number {
    std::string name;
    double value = 0;
  };

  /// Only the first `count` are this line's. The others keep their memory.
  std::vector<Number> numbers;
  std::size_t count = 0;
  std::string phase;
  std::optional<double> step;
  std::string key;

  bool take(double value) {
    if (key == std::string_view("step")) {
      step = value;
    } else if (key != std::string_view("epoch") && key != std::string_view("samples")) {
      Number& number = count < numbers.size() ? numbers[count] : numbers.emplace_back();
      number.name.swap(key);
      number.value = value;
      ++count;
    }
    key.clear();
    return true;
  }

  bool on_document_begin(Code& /*code*/) {
    count = 0;
    phase.clear();
    step.reset();
    key.clear();
    return true;
  }
  bool on_key_part(Text part, std::size_t /*size*/, Code& /*code*/) {
    key.append(part);
    return true;
  }
  bool on_key(Text part, std::size_t size, Code& code) { return on_key_part(part, size, code); }
  bool on_string_part(Text part, std::size_t /*size*/, Code& /*code*/) {
    if (key == "phase") {
      phase.append(part);
    }
    return true;
  }
  bool on_string(Text part, std::size_t size, Code& code) {
    on_string_part(part, size, code);
    return on_bool(false, code);
  }
  bool on_bool(bool /*value*/, Code& /*code*/) {
    key.clear();
    return true;
  }
  bool on_int64(std::int64_t value, Text /*text*/, Code& /*code*/) {
    return take(static_cast<double>(value));
  }
  bool on_uint64(std::uint64_t value, Text /*text*/, Code& /*code*/) {
    return take(static_cast<double>(value));
  }
  bool on_double(double value, Text /*text*/, Code& /*code*/) { return take(value); }
  /// A NaN or an infinity is written as null.
  bool on_null(Code& /*code*/) { return take(NAN); }
  static bool on_document_end(Code& /*code*/) { return true; }
  static bool on_object_begin(Code& /*code*/) { return true; }
  static bool on_object_end(std::size_t /*size*/, Code& /*code*/) { return true; }
  static bool on_array_begin(Code& /*code*/) { return true; }
  static bool on_array_end(std::size_t /*size*/, Code& /*code*/) { return true; }
  static bool on_number_part(Text /*text*/, Code& /*code*/) { return true; }
  static bool on_comment_part(Text /*text*/, Code& /*code*/) { return true; }
  static bool on_comment(Text /*text*/, Code& /*code*/) { return true; }
};

class CurveReader {
 public:
  void add_line(std::string_view text) {
    // An editor may have saved the file with a byte-order mark.
    text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
    if (text.find_first_not_of(" \t\r") == std::string_view::npos) {
      return;
    }
    boost::system::error_code problem;
    parser_.reset();
    const std::size_t used = parser_.write_some(false, text.data(), text.size(), problem);
    const LineHandler& line = parser_.handler();
    if (problem || used != text.size() || line.phase.empty() || !line.step) {
      ++curves.damaged_lines;
      return;
    }
    // A phase's lines nearly always have the same names in the same order.
    auto& expected = latest_[line.phase];
    expected.resize(std::max(expected.size(), line.count));
    for (std::size_t index = 0; index < line.count; ++index) {
      const auto& [name, value] = line.numbers[index];
      if (expected[index].first != name) {
        expected[index] = {name, find(line.phase + "/" + name)};
      }
      if (Curve* curve = expected[index].second) {
        curve->add(*line.step, value);
      }
    }
  }

  Curves curves;

 private:
  Curve* find(const std::string& name) {
    // The scores of single classes or speakers must not crowd out the main ones.
    const bool is_detail = std::ranges::count(name, '/') > 1;
    if (curves.by_name.size() >= Curves::kMaxCurves / (is_detail ? 2 : 1) &&
        !curves.by_name.contains(name)) {
      curves.has_more = true;
      return nullptr;
    }
    return &curves.by_name[name];
  }

  static boost::json::parse_options flat_lines() {
    boost::json::parse_options options;
    options.max_depth = 1;
    return options;
  }

  boost::json::basic_parser<LineHandler> parser_{flat_lines()};
  std::map<std::string, std::vector<std::pair<std::string, Curve*>>> latest_;
};

}  // namespace

void Curve::Sums::add(const Sums& other) {
  total.step += other.total.step;
  total.value += other.total.value;
  lines += other.lines;
}

void Curve::add(double step, double value) {
  if (sums_.empty() || sums_.back().lines == lines_per_point_) {
    sums_.emplace_back();
  }
  sums_.back().add({.total = {.step = step, .value = value}, .lines = 1});
  reduce_to(kMaxPoints);
}

void Curve::reduce_to(std::size_t count) {
  while (sums_.size() > count) {
    std::vector<Sums> pairs((sums_.size() + 1) / 2);
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      pairs[index / 2].add(sums_[index]);
    }
    sums_ = std::move(pairs);
    lines_per_point_ *= 2;
  }
}

std::vector<Curve::Point> Curve::points() const {
  std::vector<Sums> sums = sums_;
  // The mean of a few lines is noisier than the others, and would look like a spike at the end.
  if (sums.size() > 1 && sums.back().lines < lines_per_point_) {
    sums[sums.size() - 2].add(sums.back());
    sums.pop_back();
  }
  std::vector<Point> points;
  points.reserve(sums.size());
  for (const auto& [total, lines] : sums) {
    const auto count = static_cast<double>(lines);
    points.push_back({.step = total.step / count, .value = total.value / count});
  }
  return points;
}

Curves read_curves(const fs::path& file) {
  // Not mapped: a run that resumes cuts the file back, which would end this process.
  constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20U;
  File input(file, O_RDONLY);
  CurveReader reader;
  std::string buffer(std::size_t{256} << 10U, '\0');
  std::size_t filled = 0;
  while (const std::size_t read = input.read(&buffer[filled], buffer.size() - filled)) {
    std::string_view rest(buffer.data(), filled + read);
    for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
      reader.add_line(rest.substr(0, end));
      rest.remove_prefix(end + 1);
    }
    filled = rest.size();
    std::memmove(buffer.data(), rest.data(), filled);
    if (filled >= kMaxLineBytes) {
      fail("{} has a line of more than 16 MiB", file.string());
    }
    buffer.resize(std::max(buffer.size(), 2 * filled));
  }
  // Half a line at the end is one that the run is writing now.
  const std::int64_t damaged = reader.curves.damaged_lines;
  reader.add_line({buffer.data(), filled});
  if (std::string_view(buffer.data(), filled).find('}') == std::string_view::npos) {
    reader.curves.damaged_lines = damaged;
  }
  return std::move(reader.curves);
}

}  // namespace trainer::cli
