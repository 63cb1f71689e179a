#pragma once

// The parts of tokenizer.json around its model. Each refuses, by name, what it does not implement.

#include <functional>
#include <string>
#include <vector>

#include "../json_file.h"

namespace text {

/// Where a piece of text starts, which decides whether it gets a space in front.
enum class Start : std::uint8_t {
  kText,   ///< at the start of the whole text
  kInner,  ///< after an added token, or after another piece
  kCut,    ///< where a long text was cut, which must make no difference
};
using UsePiece = std::function<void(std::string_view, Start)>;

/// GPT-2's way to write each byte as a printable character.
const std::vector<std::string>& byte_characters();

class Normalizer {
 public:
  explicit Normalizer(const Json& json);
  std::string operator()(std::string_view text, Start start) const;

 private:
  std::vector<std::function<std::string(const std::string&, Start)>> steps_;
};

class PreTokenizer {
 public:
  explicit PreTokenizer(const Json& json);

  /// If so, the words are to be read as bytes.
  bool is_byte_level() const { return is_byte_level_; }
  void split(std::string_view text, Start start, const UsePiece& use, std::size_t step = 0) const;

 private:
  std::vector<std::function<void(std::string_view, Start, const UsePiece&)>> steps_;
  bool is_byte_level_ = false;
};

class Detokenizer {
 public:
  explicit Detokenizer(const Json& json);
  std::string operator()(std::vector<std::string> pieces) const;

 private:
  std::vector<std::function<void(std::vector<std::string>&)>> steps_;
};

/// The tokens that the post-processor puts around a text.
struct Frame {
  explicit Frame(const Json& json);

  std::vector<int> before;
  std::optional<int> after;
};

}  // namespace text
