#include "csv_layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "../refuse.h"
#include "number_text.h"

namespace data {
namespace {

using Cells = std::vector<std::string>;
constexpr std::size_t kNone = std::string_view::npos;
/// The header is looked for in so many lines and bytes.
constexpr std::size_t kMaxHeaderLines = 100;
constexpr std::size_t kMaxHeaderBytes = std::size_t{16} << 20U;

/// The place of the quote that closes the one at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != kNone && text.substr(at).starts_with("\"\"")) {
    at = text.find('"', at + 2);
  }
  return at;
}

/// Takes the row at `at`, as Arrow reads it. An empty line has no cells.
Cells take_row(std::string_view text, std::size_t& at, char delimiter) {
  Cells cells;
  const auto ends_cell = [&](char letter) {
    return letter == delimiter || letter == '\r' || letter == '\n';
  };
  for (bool more = text[at] != '\r' && text[at] != '\n'; more;) {
    std::string& cell = cells.emplace_back();
    if (text.substr(at).starts_with('"')) {
      const std::size_t end = std::min(closing_quote(text, at), text.size());
      for (++at; at < end; at += text[at] == '"' ? 2 : 1) {
        cell += text[at];
      }
      at = std::min(end + 1, text.size());
    }
    for (; at < text.size() && !ends_cell(text[at]); ++at) {
      cell += text[at];
    }
    more = at < text.size() && text[at] == delimiter;
    at += more ? 1 : 0;
  }
  at = std::min(at + (text.substr(at).starts_with("\r\n") ? 2 : 1), text.size());
  return cells;
}

int64_t count_filled(const Cells& cells) {
  return std::ranges::count_if(cells,
                               [](const std::string& cell) { return !trimmed(cell).empty(); });
}

/// The likeliest header for one delimiter.
struct Header {
  /// Higher is likelier: how many wanted names it has, whether the rows are as wide, and its width.
  std::tuple<int64_t, bool, int64_t> rank = {-1, false, 0};
  Cells cells = {};
  std::size_t end = 0;
  int64_t rows_above = 0;
};

Header find_header(std::string_view text, std::size_t at, char delimiter,
                   const std::set<std::string>& wanted) {
  std::vector<std::pair<Cells, std::size_t>> rows;
  std::map<std::size_t, int64_t> widths;
  while (at < std::min(text.size(), kMaxHeaderBytes) && rows.size() < kMaxHeaderLines) {
    if (Cells cells = take_row(text.substr(0, kMaxHeaderBytes), at, delimiter);
        count_filled(cells) > 0) {
      ++widths[cells.size()];
      rows.emplace_back(std::move(cells), at);
    }
  }
  Header best;
  int64_t full_rows = 0;
  for (const auto& [cells, end] : rows) {
    std::set<std::string> found;
    for (const std::string& cell : cells) {
      if (std::string name = folded(cell); wanted.contains(name)) {
        found.insert(std::move(name));
      }
    }
    // A spreadsheet pads a title with empty cells.
    const bool is_full = widths[cells.size()] >= std::min<int64_t>(2, std::ssize(rows)) &&
                         (cells.size() == 1 ? widths.size() == 1 : count_filled(cells) > 1);
    const std::tuple rank = {std::ssize(found), is_full, std::ssize(cells)};
    if (std::pair(std::get<0>(rank), is_full) >
        std::pair(std::get<0>(best.rank), std::get<1>(best.rank))) {
      best = {.rank = rank, .cells = cells, .end = end, .rows_above = full_rows};
    }
    full_rows += is_full && cells.size() > 2 && count_filled(cells) == std::ssize(cells) ? 1 : 0;
  }
  return best;
}

}  // namespace

std::string folded(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : trimmed(name)) {
    if (letter > ' ') {
      plain += static_cast<char>(std::tolower(letter));
    } else if (!plain.ends_with(' ')) {
      plain += ' ';
    }
  }
  return plain;
}

CsvLayout::CsvLayout(std::string_view text, const std::vector<std::string>& wanted,
                     const std::string& delimiter)
    : text_(text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    refuse(": it is in UTF-16; save it as \"CSV UTF-8\"");
  }
  std::size_t start = text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  std::string candidates = delimiter.empty() ? ",;\t|" : delimiter;
  // Excel's way to name the delimiter.
  if (const std::string_view first = text.substr(start, 6);
      first.starts_with("sep=") && (first.ends_with('\r') || first.ends_with('\n'))) {
    start += first.size();
    candidates = delimiter.empty() ? std::string(1, first[4]) : delimiter;
  }
  std::set<std::string> names;
  std::ranges::transform(wanted, std::inserter(names, names.end()), folded);
  Header best;
  for (const char candidate : candidates) {
    if (Header header = find_header(text, start, candidate, names); header.rank > best.rank) {
      best = std::move(header);
      delimiter_ = candidate;
    }
  }
  if (best.cells.empty()) {
    refuse(": it is empty");
  }
  for (const std::string& cell : best.cells) {
    names_.emplace_back(trimmed(cell));
  }
  body_ = best.end;
  rows_above_ = best.rows_above;
}

int64_t CsvLayout::line_at(std::size_t offset) const {
  int64_t line = 1;
  for (std::size_t at = 0; at < offset; ++at) {
    line +=
        text_[at] == '\n' || (text_[at] == '\r' && !text_.substr(at).starts_with("\r\n")) ? 1 : 0;
  }
  return line;
}

bool CsvLayout::has_quoted_line_breaks() const {
  const auto ends_cell = [&](std::size_t at) {
    return at >= text_.size() || text_[at] == delimiter_ || text_[at] == '\r' || text_[at] == '\n';
  };
  bool has_breaks = false;
  for (std::size_t at = text_.find('"', body_); at != kNone; at = text_.find('"', at + 1)) {
    if (at > body_ && !ends_cell(at - 1)) {
      continue;  // Inside a cell, as in 5", it is a plain letter.
    }
    const std::size_t end = closing_quote(text_, at);
    const bool breaks = text_.substr(at, end - at).find_first_of("\r\n") != kNone;
    if (end == kNone || (breaks && !ends_cell(end + 1))) {
      refuse(":", line_at(at), ": a quote opens a cell, and is not closed at that cell's end");
    }
    has_breaks = has_breaks || breaks;
    at = end;
  }
  return has_breaks;
}

bool CsvLayout::is_blank(std::string_view row) const {
  return std::ranges::all_of(row, [&](char letter) {
    return letter == delimiter_ || static_cast<unsigned char>(letter) <= ' ';
  });
}

void CsvLayout::require_even_rows() const {
  for (std::size_t at = body_; at < text_.size();) {
    const std::size_t start = at;
    const std::size_t cells = take_row(text_, at, delimiter_).size();
    if (cells != names_.size() && !is_blank(text_.substr(start, at - start))) {
      const bool is_cut = at == text_.size() && cells < names_.size();
      refuse(":", line_at(start), ": this row has ", cells, cells == 1 ? " cell" : " cells",
             ", and the header has ", names_.size(), ": ",
             in_quotes(text_.substr(start, at - start)),
             is_cut ? "\nthe file may be truncated, or end in a note"
                    : "\na cell that holds the delimiter needs quotes around it");
    }
  }
}

int64_t CsvLayout::line_of_row(int64_t row) const {
  std::size_t start = body_;
  for (std::size_t at = body_; at < text_.size() && row >= 0;) {
    start = at;
    row -= take_row(text_, at, delimiter_).size() == names_.size() ? 1 : 0;
  }
  return line_at(start);
}

}  // namespace data
