#include "stages.h"

#include <charconv>
#include <unordered_map>

#include "regex.h"
#include "unicode.h"

namespace text {
namespace {

using Pieces = std::vector<std::string>;

/// The steps of a stage, which may be none, one, or a Sequence with this `list`.
std::vector<Json> steps_of(const Json& json, const char* list) {
  if (json.is_null()) {
    return {};
  }
  if (json.at("type") != "Sequence") {
    return {json};
  }
  std::vector<Json> steps;
  for (const Json& inner : json.at(list)) {
    std::ranges::move(steps_of(inner, list), std::back_inserter(steps));
  }
  return steps;
}

[[noreturn]] void refuse_step(const char* stage, const Json& step) {
  TORCH_CHECK(false, "its ", stage, " ", step.at("type").dump(), " is not supported");
}

Regex pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("Regex") ? Regex(pattern["Regex"].get<std::string>())
                                   : Regex::literal(pattern.at("String"));
}

std::function<std::string(const std::string&)> replacer(const Json& step) {
  return [pattern = pattern_of(step),
          content = step.at("content").get<std::string>()](const std::string& text) {
    std::string result;
    pattern.split(
        text, [&](std::string_view piece, bool is_match) { result += is_match ? content : piece; });
    return result;
  };
}

std::string composed(const std::string& text) {
  uint8_t* result = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(result, std::free);
  TORCH_CHECK(size >= 0, "NFC fails on this text: ", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(result), static_cast<std::size_t>(size)};
}

auto splitter(const Regex& pattern) {
  return [pattern](std::string_view text, Start start, const UsePiece& use) {
    pattern.split(text, [&](std::string_view piece, bool /*is_match*/) {
      use(piece, std::exchange(start, Start::kInner));
    });
  };
}

/// Older files have only add_prefix_space.
std::string prepend_scheme_of(const Json& step) {
  std::string scheme = member_or(step, "add_prefix_space", true)
                           ? member_or<std::string>(step, "prepend_scheme", "always")
                           : "never";
  TORCH_CHECK(scheme == "always" || scheme == "first" || scheme == "never", "the prepend_scheme \"",
              scheme, "\" is not supported");
  return scheme;
}

auto metaspace(const Json& step) {
  return [mark = step.at("replacement").get<std::string>(), scheme = prepend_scheme_of(step),
          splits = member_or(step, "split", true)](std::string_view text, Start start,
                                                   const UsePiece& use) {
    std::string marked = replace_all(text, " ", mark);
    if ((scheme == "always" ? start != Start::kCut : scheme == "first" && start == Start::kText) &&
        !marked.starts_with(mark)) {
      marked.insert(0, mark);
    }
    for (std::string_view rest = marked; !rest.empty();) {
      const std::string_view word = rest.substr(0, splits ? rest.find(mark, 1) : rest.size());
      use(word, std::exchange(start, Start::kInner));
      rest.remove_prefix(word.size());
    }
  };
}

std::string bytes_of_piece(const std::string& piece) {
  static const auto bytes = [] {
    std::unordered_map<std::string, char> by_character;
    for (const std::string& character : byte_characters()) {
      by_character.emplace(character, static_cast<char>(by_character.size()));
    }
    return by_character;
  }();
  std::string result;
  for (std::string_view rest = piece; !rest.empty();) {
    const auto found = bytes.find(to_utf8(take_character(rest)));
    if (found == bytes.end()) {
      return piece;
    }
    result += found->second;
  }
  return result;
}

std::string fallback_byte(const std::string& piece) {
  uint8_t byte = 0;
  const bool is_byte = piece.size() == 6 && piece.starts_with("<0x") && piece.ends_with('>') &&
                       std::from_chars(&piece[3], &piece[5], byte, 16).ptr == &piece[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : piece;
}

std::function<void(Pieces&)> for_each_piece(std::function<std::string(const std::string&)> change) {
  return [change = std::move(change)](Pieces& pieces) {
    std::ranges::transform(pieces, pieces.begin(), change);
  };
}

void fuse(Pieces& pieces) { pieces = {c10::Join("", pieces)}; }

std::function<void(Pieces&)> decoding_step(const Json& step) {
  const Json& type = step.at("type");
  if (type == "ByteLevel" || type == "ByteFallback") {
    return for_each_piece(type == "ByteLevel" ? bytes_of_piece : fallback_byte);
  }
  if (type == "Fuse") {
    return fuse;
  }
  if (type == "Replace" && step.at("pattern").contains("String")) {
    return for_each_piece([old = step["pattern"]["String"].get<std::string>(),
                           with = step.at("content").get<std::string>()](const std::string& piece) {
      return replace_all(piece, old, with);
    });
  }
  if (type == "Strip" && step.at("start") == 1 && step.at("stop") == 0) {
    return for_each_piece(
        [content = step.at("content").get<std::string>()](const std::string& piece) {
          return piece.substr(piece.starts_with(content) ? content.size() : 0);
        });
  }
  if (type == "Metaspace") {
    return [mark = step.at("replacement").get<std::string>(),
            strips = prepend_scheme_of(step) != "never"](Pieces& pieces) {
      for (std::string& piece : pieces) {
        piece = replace_all(piece, mark, strips && &piece == pieces.data() ? "" : " ");
      }
    };
  }
  refuse_step("decoder", step);
}

}  // namespace

const std::vector<std::string>& byte_characters() {
  static const auto characters = [] {
    std::vector<std::string> all;
    for (int32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      all.push_back(to_utf8(is_printable ? byte : spare++));
    }
    return all;
  }();
  return characters;
}

Normalizer::Normalizer(const Json& json) {
  for (const Json& step : steps_of(json, "normalizers")) {
    if (step["type"] == "Prepend") {
      steps_.emplace_back(
          [front = step.at("prepend").get<std::string>()](const std::string& text, Start start) {
            return start == Start::kCut || text.empty() ? text : front + text;
          });
    } else if (step["type"] == "NFC" || step["type"] == "Replace") {
      steps_.emplace_back([change = step["type"] == "NFC" ? composed : replacer(step)](
                              const std::string& text, Start /*start*/) { return change(text); });
    } else {
      refuse_step("normalizer", step);
    }
  }
}

std::string Normalizer::operator()(std::string_view text, Start start) const {
  std::string result(text);
  for (const auto& step : steps_) {
    result = step(result, start);
  }
  return result;
}

PreTokenizer::PreTokenizer(const Json& json) {
  for (const Json& step : steps_of(json, "pretokenizers")) {
    TORCH_CHECK(!is_byte_level_, "a pre_tokenizer after \"ByteLevel\" is not supported");
    const Json& type = step["type"];
    if (type == "ByteLevel") {
      is_byte_level_ = true;
      if (step.at("add_prefix_space").get<bool>()) {
        steps_.emplace_back([](std::string_view text, Start start, const UsePiece& use) {
          use((start == Start::kCut || text.starts_with(' ') ? "" : " ") + std::string(text),
              start);
        });
      }
      if (member_or(step, "use_regex", true)) {
        steps_.emplace_back(splitter(Regex(
            R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)")));
      }
    } else if (type == "Split") {
      TORCH_CHECK(step.at("behavior") == "Isolated",
                  "its pre_tokenizer \"Split\" has the behavior ", step["behavior"].dump(),
                  ", which is not supported");
      steps_.emplace_back(splitter(pattern_of(step)));
    } else if (type == "Digits") {
      steps_.emplace_back(
          splitter(Regex(step.at("individual_digits").get<bool>() ? R"(\p{N})" : R"(\p{N}+)")));
    } else if (type == "Metaspace") {
      TORCH_CHECK(!step.at("replacement").get<std::string>().empty(),
                  "its \"Metaspace\" has no replacement");
      steps_.emplace_back(metaspace(step));
    } else {
      refuse_step("pre_tokenizer", step);
    }
  }
}

void PreTokenizer::split(std::string_view text, Start start, const UsePiece& use,
                         std::size_t step) const {
  if (step == steps_.size()) {
    use(text, start);
  } else if (step + 1 == steps_.size()) {
    steps_[step](text, start, use);
  } else {
    steps_[step](text, start,
                 [&](std::string_view piece, Start own) { split(piece, own, use, step + 1); });
  }
}

Detokenizer::Detokenizer(const Json& json) {
  std::ranges::transform(steps_of(json, "decoders"), std::back_inserter(steps_), decoding_step);
}

std::string Detokenizer::operator()(Pieces pieces) const {
  for (const auto& step : steps_) {
    step(pieces);
  }
  return c10::Join(steps_.empty() ? " " : "", pieces);
}

Frame::Frame(const Json& json) {
  for (const Json& step : steps_of(json, "processors")) {
    if (step["type"] == "ByteLevel") {
      continue;  // It changes only offsets.
    }
    if (step["type"] != "TemplateProcessing") {
      refuse_step("post_processor", step);
    }
    bool is_after = false;
    for (const Json& part : step.at("single")) {
      if (part.contains("Sequence") && !std::exchange(is_after, true)) {
        continue;
      }
      const std::string name = part.at("SpecialToken").at("id");
      for (const int token : step.at("special_tokens").at(name).at("ids").get<std::vector<int>>()) {
        TORCH_CHECK(!after,
                    "its post_processor adds several tokens after a text, which is not supported");
        is_after ? static_cast<void>(after = token) : before.push_back(token);
      }
    }
  }
}

}  // namespace text
