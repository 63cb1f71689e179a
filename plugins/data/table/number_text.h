#pragma once

// Numbers as spreadsheets write them.

#include <optional>
#include <string>
#include <string_view>

namespace data {

/// Without the spaces around it, no-break spaces too.
std::string_view trimmed(std::string_view cell);

/// The number in a trimmed cell, with `mark` as its decimal mark. It may have its thousands
/// grouped, or a percent sign, or be true or false.
std::optional<double> parse_number(std::string_view cell, char mark);

/// The decimal mark that the cell must have to be a number, or 0 if it shows none. For "1,234",
/// which is a number with either, it is '?'.
char decimal_mark_in(std::string_view cell);

/// Whether a cell that is no number has digits and otherwise only signs, as a date or a price has.
bool resembles_number(std::string_view cell);

/// The shortest text that reads as this number.
std::string number_text(double number);

}  // namespace data
