#pragma once

#include <c10/util/Exception.h>
#include <c10/util/error.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "../common/file_type.h"

namespace text {

using Json = nlohmann::json;

/// The library's message, without its code.
inline std::string reason_of(const Json::exception& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(text.find("] ") + 2, 200));
}

/// Copying or printing a value recurses, so its depth is limited.
inline Json parse_json(std::string_view text) {
  constexpr int kDeepest = 64;
  bool in_string = false;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      at += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      TORCH_CHECK(++depth <= kDeepest, "it is nested more than ", kDeepest, " levels deep");
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return Json::parse(text);
}

/// The member of that name, which is null if there is none.
inline const Json& member(const Json& object, std::string_view name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

/// Calls `use`, and puts `place` before its errors.
template <class Use>
auto reading(const std::string& place, const Use& use) {
  try {
    return use();
  } catch (const Json::parse_error& error) {
    TORCH_CHECK(false, place, ": it is not JSON (", reason_of(error), ")");
  } catch (const Json::exception& error) {
    TORCH_CHECK(false, place, ": a value is missing or of the wrong type (", reason_of(error), ")");
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, place, ": ", error.what_without_backtrace());
  }
}

template <class T>
T member_or(const Json& object, const std::string& name, T fallback) {
  const Json& value = member(object, name);
  return value.is_null() ? std::move(fallback) : reading(name, [&] { return value.get<T>(); });
}

inline std::string read_whole(const std::filesystem::path& file) {
  constexpr std::uintmax_t kLargest = std::uintmax_t{128} << 20U;
  TORCH_CHECK(std::ifstream(file), "cannot read ", file.string(), ": ",
              c10::utils::str_error(errno));
  const std::uintmax_t size = std::filesystem::file_size(file);
  TORCH_CHECK(size <= kLargest, file.string(), " is past the limit of ", kLargest >> 20U, " MiB");
  return common::start_of(file, size);
}

inline Json read_json(const std::filesystem::path& file) {
  const std::string text = read_whole(file);
  const std::string type = common::known_file_type(text);
  TORCH_CHECK(type.empty(), file.string(), " is not JSON; it is ", type);
  TORCH_CHECK(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), file.string(),
              " is in UTF-16; save it as UTF-8");
  return reading(file, [&] { return parse_json(text); });
}

}  // namespace text
