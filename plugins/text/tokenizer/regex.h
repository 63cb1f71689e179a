#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace text {

/// A pattern of tokenizer.json, which is written for Oniguruma, run by PCRE2. Any thread may use
/// it.
class Regex {
 public:
  /// Throws for syntax that the two engines read differently.
  explicit Regex(const std::string& pattern);
  static Regex literal(const std::string& text);

  /// Hands over the matches and the stretches between them, in order. `text` must be UTF-8.
  void split(std::string_view text,
             const std::function<void(std::string_view piece, bool is_match)>& use) const;

 private:
  Regex(const std::string& pattern, uint32_t options);

  std::shared_ptr<void> code_;
};

}  // namespace text
