#include "table_file.h"

#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <arrow/util/utf8.h>

#include <cmath>

#include "../refuse.h"
#include "number_text.h"

namespace data {
namespace {

using Cell = std::optional<std::string_view>;

constexpr std::size_t kFewTexts = 3;

std::shared_ptr<arrow::DataType> value_type(const std::shared_ptr<arrow::DataType>& type) {
  return type->id() == arrow::Type::DICTIONARY
             ? dynamic_cast<const arrow::DictionaryType&>(*type).value_type()
             : type;
}

/// Null if Arrow has no such conversion.
std::shared_ptr<arrow::Array> cast_to(const std::shared_ptr<arrow::Array>& array,
                                      const std::shared_ptr<arrow::DataType>& type) {
  return array->type()->Equals(type)
             ? array
             : arrow::compute::Cast(*array, type, arrow::compute::CastOptions::Unsafe())
                   .ValueOr(nullptr);
}

}  // namespace

TableFile::TableFile(fs::path file, Dialect dialect, const std::vector<std::string>& wanted)
    : path_(std::move(file)), dialect_(std::move(dialect)) {
  if (dialect_.delimiter.size() > 1 || dialect_.delimiter.find_first_of("\"\r\n") == 0) {
    refuse(
        R"(delimiter must be one character, and neither a quote nor a line break; a tab is "\t")");
  }
  raw_ = read_table(path_, wanted, dialect_.delimiter);
  if (rows() == 0 || rows() > INT32_MAX) {
    refuse(path_.string(), ": it has ", rows(), " rows, and must have from 1 to ", INT32_MAX);
  }
  for (int column = 0; const std::string& name : names()) {
    if (!arrow::util::ValidateUTF8(name) || name.find('\0') != std::string::npos) {
      refuse(path_.string(), ": the name of column ", column + 1,
             " is not UTF-8 text; save the file as \"CSV UTF-8\"");
    }
    by_folded_name_.emplace(folded(name), column++);
  }
  parsed_.resize(names().size());
  texts_.resize(names().size());
  find_decimal_mark();
}

int64_t TableFile::rows() const { return raw_.table->num_rows(); }

bool TableFile::is_index(int column) const {
  const std::string& name = names().begin()[column];
  return name.empty() || name.starts_with("Unnamed: ") ||
         std::ranges::count(raw_.index_names, name) > 0;
}

int TableFile::find(const std::string& name) const {
  std::vector<int> exact;
  std::vector<int> alike;
  for (auto [at, end] = by_folded_name_.equal_range(folded(name)); at != end; ++at) {
    (names().begin()[at->second] == name ? exact : alike).push_back(at->second);
  }
  const std::vector<int>& found = exact.empty() ? alike : exact;
  if (found.empty()) {
    refuse(path_.string(), ": it has no column ", in_quotes(name), "; its header has ",
           listed(names()));
  }
  if (found.size() > 1) {
    refuse(path_.string(), ": columns ", found[0] + 1, " and ", found[1] + 1, " are both called ",
           in_quotes(name), "; rename one");
  }
  return found.front();
}

std::string TableFile::where(int64_t row) const {
  return raw_.csv ? c10::str(path_.string(), ":", raw_.csv->line_of_row(row))
                  : c10::str(path_.string(), ", row ", row + 1);
}

bool TableFile::is_stored_as_text(int column) const {
  const arrow::DataType& type = *value_type(raw_.table->column(column)->type());
  if (arrow::is_base_binary_like(type.id()) || arrow::is_binary_view_like(type.id())) {
    return true;
  }
  if (!arrow::is_numeric(type.id()) && !arrow::is_decimal(type.id()) &&
      type.id() != arrow::Type::BOOL && type.id() != arrow::Type::NA) {
    refuse(path_.string(), ": the column ", in_quotes(names().begin()[column]), " has the type ",
           type.ToString(), "\nturn it into columns of numbers or text, or list it in ignore");
  }
  return false;
}

bool TableFile::is_missing(std::string_view cell) const {
  return cell.empty() || (raw_.csv && std::ranges::count(dialect_.missing_values, cell) > 0);
}

template <class Visit>
void TableFile::visit_cells(int column, const Visit& visit, int64_t rows) const {
  int64_t row = 0;
  for (const auto& chunk : raw_.table->column(column)->chunks()) {
    const auto text = raw_.csv ? chunk : cast_to(chunk, arrow::utf8());
    if (!text) {
      return;
    }
    const auto& cells = dynamic_cast<const arrow::BinaryArray&>(*text);
    for (int64_t at = 0; at < cells.length() && row < rows; ++at, ++row) {
      std::string_view cell = trimmed(cells.GetView(at));
      if (chunk->type_id() == arrow::Type::BOOL) {
        cell = cell == "true" ? "True" : "False";  // as pandas writes them into a CSV file
      }
      visit(row, cells.IsNull(at) ? Cell() : cell);
    }
  }
}

/// The cells vote: those of the first rows, or all if these show nothing.
void TableFile::find_decimal_mark() {
  if (!raw_.csv || dialect_.decimal != "auto") {
    mark_ = dialect_.decimal == "," ? ',' : '.';
    return;
  }
  // Where commas divide the cells, a number with a comma needs quotes.
  const bool has_commas = raw_.csv->delimiter() == ',';
  if (has_commas && raw_.csv->body().find('"') == std::string_view::npos) {
    return;
  }
  std::map<char, int64_t> votes;
  for (const int64_t limit : {int64_t{1000}, rows()}) {
    for (int column = 0; column < std::ssize(names()); ++column) {
      visit_cells(
          column,
          [&](int64_t /*row*/, Cell cell) {
            if (const char mark = decimal_mark_in(cell.value_or("")); mark == '.' || mark == ',') {
              ++votes[mark];
              marks_shown_.emplace(column, mark);
            }
          },
          limit);
    }
    if (!votes.empty()) {
      mark_ = votes[','] > votes['.'] ? ',' : '.';
      return;
    }
  }
}

/// "1,234" is read as a thousand only if its own column shows the decimal mark, or if other columns
/// show the one that usually goes with the delimiter. Another column may hold anything, such as
/// version numbers. "1.234" between semicolons needs some cell that shows a decimal point.
std::string_view TableFile::doubtful_marks(int column) const {
  if (!raw_.csv || dialect_.decimal != "auto" || marks_shown_.contains({column, mark_})) {
    return "";
  }
  const char delimiter = raw_.csv->delimiter();
  if (marks_shown_.empty()) {
    return delimiter == ';' ? ".," : ",";
  }
  if (mark_ == '.') {
    return delimiter == ',' ? "" : ",";
  }
  return delimiter == ';' ? "" : ".";
}

void TableFile::Parsed::add_bad(int64_t row, std::string_view cell) {
  near += resembles_number(cell) ? 1 : 0;
  if (bad++ == 0) {
    first_bad_row = row;
    first_bad = cell;
  }
  if (some_bad.size() <= kFewTexts) {
    some_bad.emplace(cell);
  }
}

/// Many different numbers beside a few texts, such as "?", are numbers however many are missing.
bool TableFile::Parsed::is_mostly_numbers() const {
  std::set<double> different;
  constexpr std::size_t kManyNumbers = 10;
  for (auto at = values.begin(); at != values.end() && different.size() < kManyNumbers; ++at) {
    if (!std::isnan(*at)) {
      different.insert(*at);
    }
  }
  return good + near >= bad - near ||
         (some_bad.size() <= kFewTexts && different.size() == kManyNumbers);
}

void TableFile::parse_cells(int column, Parsed& found) const {
  // A text such as "-999" may stand for a missing value.
  const bool may_hide = std::ranges::any_of(dialect_.missing_values, [&](const std::string& text) {
    return std::isfinite(parse_number(text, mark_).value_or(NAN));
  });
  const std::string_view doubtful = doubtful_marks(column);
  visit_cells(column, [&](int64_t row, Cell cell) {
    const std::optional<double> number = cell ? parse_number(*cell, mark_) : std::nullopt;
    if (!cell || ((may_hide || !number || std::isnan(*number)) && is_missing(*cell))) {
      found.values.push_back(NAN);
      return;
    }
    if (!doubtful.empty() && cell->find_first_of(doubtful) != std::string_view::npos) {
      require_clear_mark(column, row, *cell);
    }
    found.values.push_back(number.value_or(NAN));
    if (number) {
      ++found.good;
    } else {
      found.add_bad(row, *cell);
    }
  });
}

const TableFile::Parsed& TableFile::parsed(int column) const {
  std::optional<Parsed>& slot = parsed_.begin()[column];
  if (slot) {
    return *slot;
  }
  Parsed found;
  found.values.reserve(static_cast<std::size_t>(rows()));
  if (!is_stored_as_text(column)) {
    for (const auto& chunk : raw_.table->column(column)->chunks()) {
      const auto reals = cast_to(chunk, arrow::float64());
      if (!reals) {
        refuse(path_.string(), ": Arrow cannot read ", in_quotes(names().begin()[column]),
               " as numbers");
      }
      for (const std::optional<double> value : dynamic_cast<const arrow::DoubleArray&>(*reals)) {
        found.values.push_back(value.value_or(NAN));
      }
    }
  } else {
    parse_cells(column, found);
  }
  const auto infinite =
      std::ranges::find_if(found.values, [](double value) { return std::isinf(value); });
  found.infinite_row = infinite == found.values.end() ? -1 : infinite - found.values.begin();
  return slot.emplace(std::move(found));
}

void TableFile::require_clear_mark(int column, int64_t row, std::string_view cell) const {
  if (decimal_mark_in(cell) == '?') {
    refuse(where(row), ": ", in_quotes(cell), " in the column ", in_quotes(names().begin()[column]),
           " can have a decimal mark or a mark of thousands, and the column does not show "
           "which\nset decimal to \".\" or to \",\"");
  }
}

void TableFile::refuse_cell(int column, const Parsed& found, const char* remedy) const {
  refuse(where(found.first_bad_row), ": ", in_quotes(found.first_bad), " in the column ",
         in_quotes(names().begin()[column]), " is not a number",
         found.first_bad.find_first_of(".,") == std::string::npos
             ? ""
             : c10::str(" with the decimal mark \"", mark_, "\""),
         "\n", remedy);
}

bool TableFile::holds_text(int column) const {
  if (!raw_.csv) {
    return is_stored_as_text(column);
  }
  const Parsed& found = parsed(column);
  if (found.bad > 0 && found.is_mostly_numbers()) {
    refuse_cell(column, found,
                "correct it, or add it to missing_values; or list the column in categorical, or in "
                "ignore");
  }
  return found.bad > 0;
}

const std::vector<double>& TableFile::numbers(int column) const {
  const Parsed& found = parsed(column);
  if (found.bad > 0) {
    refuse_cell(column, found,
                "this column must hold numbers; correct the cell, or add it to missing_values");
  }
  if (found.infinite_row >= 0) {
    refuse(where(found.infinite_row), ": the column ", in_quotes(names().begin()[column]),
           " is infinite here; correct the cell, or empty it");
  }
  return found.values;
}

const TableFile::Texts& TableFile::texts(int column) const {
  std::optional<Texts>& slot = texts_.begin()[column];
  if (slot) {
    return *slot;
  }
  const std::vector<bool> is_absent = missing(column);
  const bool has_numbers = raw_.csv || !is_stored_as_text(column);
  Texts found{.values = {}, .codes = std::vector<int32_t>(is_absent.size(), -1)};
  // The numbers in `sorted` are filled in once all are known, since they are numbered in order.
  std::map<std::string, int32_t> sorted;
  std::vector<const int32_t*> numbers;
  std::map<std::string, int32_t, std::less<>> seen;
  visit_cells(column, [&](int64_t row, Cell cell) {
    if (!cell || is_absent.begin()[row]) {
      return;
    }
    auto known = seen.find(*cell);
    if (known == seen.end()) {
      if (!arrow::util::ValidateUTF8(*cell)) {
        refuse(where(row), ": a cell of the column ", in_quotes(names().begin()[column]),
               " is not UTF-8 text; save the file as \"CSV UTF-8\"");
      }
      // "1.0" is how pandas writes the category 1 in a column with missing values.
      const auto number = has_numbers && cell->find(mark_) != std::string_view::npos
                              ? parse_number(*cell, mark_)
                              : std::nullopt;
      const bool is_whole =
          number && *number == std::round(*number) && cell->ends_with(std::string{mark_, '0'});
      known = seen.emplace(*cell, std::ssize(numbers)).first;
      numbers.push_back(&sorted[is_whole ? number_text(*number) : std::string(*cell)]);
    }
    found.codes.begin()[row] = known->second;
  });
  for (auto& [value, number] : sorted) {
    number = static_cast<int32_t>(found.values.size());
    found.values.push_back(value);
  }
  for (int32_t& code : found.codes) {
    code = code < 0 ? code : *numbers.begin()[code];
  }
  return slot.emplace(std::move(found));
}

std::vector<std::string> TableFile::cells(int column) const {
  std::vector<std::string> all;
  visit_cells(column, [&](int64_t /*row*/, Cell cell) { all.emplace_back(cell.value_or("")); });
  return all;
}

std::vector<bool> TableFile::missing(int column) const {
  std::vector<bool> is_absent;
  if (is_stored_as_text(column)) {
    visit_cells(column, [&](int64_t /*row*/, Cell cell) {
      is_absent.push_back(!cell || is_missing(*cell));
    });
  } else {
    for (const double value : parsed(column).values) {
      is_absent.push_back(std::isnan(value));
    }
  }
  return is_absent;
}

std::vector<bool> TableFile::blank_rows() const {
  std::vector<bool> is_blank(static_cast<std::size_t>(rows()), raw_.csv.has_value());
  for (int column = 0;
       column < std::ssize(names()) && std::ranges::find(is_blank, true) != is_blank.end();
       ++column) {
    visit_cells(column, [&](int64_t row, Cell cell) {
      if (!cell.value_or("").empty()) {
        is_blank.begin()[row] = false;
      }
    });
  }
  return is_blank;
}

}  // namespace data
