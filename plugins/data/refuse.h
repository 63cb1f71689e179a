#pragma once

#include <c10/util/StringUtil.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace data {

/// Data that cannot be used. The message says why.
class BadData : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw BadData(c10::str(parts...));
}

/// Calls `work`, and puts `place` before the message of any BadData.
template <class Work>
decltype(auto) at_place(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const BadData& problem) {
    refuse(place, ": ", problem.what());
  }
}

/// A text from a file, for a message: in quotes, short, and on one line.
inline std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMostBytes = 60;
  std::string shown(text.substr(0, kMostBytes));
  for (char& letter : shown) {
    letter = static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return '"' + shown + (text.size() > kMostBytes ? "...\"" : "\"");
}

/// The first few, each in quotes.
inline std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNames = 12;
  std::string text = names.empty() ? "none" : "";
  for (std::size_t index = 0; index < std::min(names.size(), kMostNames); ++index) {
    text += (index == 0 ? "" : ", ") + in_quotes(names[index]);
  }
  return names.size() > kMostNames ? c10::str(text, " and ", names.size() - kMostNames, " more")
                                   : text;
}

}  // namespace data
