#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace text {

/// Takes a byte-order mark off the start of a file's text. Throws, naming the cause, if the file is
/// no text.
void check_text(std::string& start, const std::filesystem::path& file);

/// Looks at the start of a file. It throws as check_text does, and otherwise returns what makes the
/// file unlikely to be the plain text that the user means, or nothing.
std::string doubt_about_text(const std::filesystem::path& file);

/// The size of `text` without its last character, which may have been cut in two.
std::size_t whole_characters(std::string_view text);

}  // namespace text
