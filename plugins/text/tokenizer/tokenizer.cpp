#include "tokenizer.h"

#include <sentencepiece_processor.h>

#include "../text_file.h"
#include "json_tokenizer.h"
#include "unicode.h"

namespace text {
namespace {

fs::path tokenizer_file(const fs::path& given) {
  if (!fs::is_directory(given)) {
    return given;
  }
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (fs::exists(given / name)) {
      return given / name;
    }
  }
  TORCH_CHECK(false, given.string(), " has neither a tokenizer.json nor a tokenizer.model");
}

bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

}  // namespace

Tokenizer::Tokenizer(const TokenizerOptions& options) : has_given_template_(options.chat_template) {
  if (options.model) {
    const fs::path file = tokenizer_file(*options.model);
    if (file.extension() == ".json" || common::start_of(file, 1) == "{") {
      const Json json = read_json(file);
      json_ = reading(file, [&] { return std::make_shared<JsonTokenizer>(json); });
      identity_ = read_whole(file);
      start_ = json_->frame().before;
      for (const char* usual : {"<|endoftext|>", "</s>", "<|end_of_text|>", "<eos>"}) {
        end_ = end_ ? end_ : find(usual);
      }
    } else {
      pieces_ = std::make_shared<sentencepiece::SentencePieceProcessor>();
      TORCH_CHECK(pieces_->Load(file.string()).ok(), file.string(),
                  " is not a SentencePiece model or a tokenizer.json", common::real_type_of(file));
      identity_ = pieces_->serialized_model_proto();
      end_ = pieces_->eos_id() >= 0 ? std::optional(pieces_->eos_id()) : std::nullopt;
    }
    if (json_ || file != *options.model) {
      read_settings(file.parent_path());
    }
  }
  chat_template_ = options.chat_template.value_or(ChatTemplate::chat_ml(own_template_));
  chat_template_.check();
}

void Tokenizer::take_settings(const Json& settings) {
  for (const auto& [key, token] : {std::pair{"bos_token", &begin_}, {"eos_token", &end_}}) {
    if (const Json& entry = member(settings, key); !entry.is_null()) {
      *token = find(entry.is_object() ? entry.at("content") : entry);
      TORCH_CHECK(*token, "its ", key, " is not among the tokenizer's tokens");
    }
  }
  if (pieces_ && begin_ && member_or(settings, "add_bos_token", false)) {
    start_.assign(1, *begin_);
  }
  if (const Json& jinja = member(settings, "chat_template"); !jinja.is_null()) {
    own_template_ = jinja.is_array() ? jinja.at(0).at("template") : jinja;
  }
}

/// What transformers keeps beside a tokenizer.
void Tokenizer::read_settings(const fs::path& folder) {
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    const Json settings = fs::exists(folder / name) ? read_json(folder / name) : Json();
    reading(folder / name, [&] { take_settings(settings); });
  }
  if (fs::exists(folder / "chat_template.jinja")) {
    own_template_ = read_whole(folder / "chat_template.jinja");
  }
  if (json_ && json_->frame().after) {
    end_ = json_->frame().after;
  }
  identity_ += c10::str("\n", start_, " ", end_.value_or(-1));
}

std::optional<int> Tokenizer::find(const std::string& piece) const {
  if (json_) {
    return json_->find(piece);
  }
  const int token = pieces_->PieceToId(piece);
  return pieces_->IdToPiece(token) == piece ? std::optional(token) : std::nullopt;
}

int64_t Tokenizer::size() const {
  if (json_) {
    return json_->size();
  }
  return pieces_ ? pieces_->GetPieceSize() : 256;
}

std::optional<int> Tokenizer::unknown() const {
  if (json_) {
    return json_->model().unknown();
  }
  return pieces_ ? std::optional(pieces_->unk_id()) : std::nullopt;
}

int64_t Tokenizer::dropped() const { return json_ ? json_->model().dropped() : 0; }

std::string Tokenizer::doubt_about_chat() const {
  if (pieces_) {
    return "SentencePiece spells markers such as </s> in a chat template letter by letter; take "
           "the model's tokenizer.json if it has one";
  }
  if (has_given_template_ || !json_) {
    return "";
  }
  if (!own_template_.empty() && !ChatTemplate::is_chat_ml(own_template_)) {
    return "the model's own chat template is not ChatML, in which these messages are written\nto "
           "keep the model's format, write it out in [tokenizer.chat_template]";
  }
  return find("<|im_start|>")
             ? ""
             : "the tokenizer has no tokens for ChatML's markers, so they are spelt "
               "out; [tokenizer.chat_template] can give another format";
}

std::vector<int> Tokenizer::encode(std::string_view text, bool continues) const {
  if (json_) {
    return json_->encode(text, continues ? Start::kCut : Start::kText);
  }
  std::vector<int> tokens;
  if (pieces_) {
    const auto status = pieces_->Encode(text, &tokens);
    TORCH_CHECK(status.ok(), "SentencePiece failed: ", status.ToString());
  } else {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    tokens.assign(bytes, bytes + text.size());
  }
  return tokens;
}

std::string Tokenizer::decode(const std::vector<int>& tokens) const {
  if (json_) {
    return json_->decode(tokens);
  }
  return pieces_ ? pieces_->DecodeIds(tokens) : std::string(tokens.begin(), tokens.end());
}

std::size_t Tokenizer::find_cut(std::string_view text) const {
  if (!json_) {
    const std::size_t line = text.rfind('\n') + 1;
    return line > 0 ? line : whole_characters(text);
  }
  // Any pattern may join text across a place, so each is tried with its surroundings.
  constexpr std::size_t kAround = 1024;
  constexpr int kTries = 64;
  const auto whole_from = [&](std::size_t at) {
    while (at > 0 && continues_character(text[at])) {
      --at;
    }
    return at;
  };
  int tries = 0;
  for (std::size_t at = std::max(text.size(), kAround + 1) - kAround - 1;
       at > kAround && tries < kTries; --at) {
    if (is_ascii_space(text[at]) == is_ascii_space(text[at - 1])) {
      continue;
    }
    ++tries;
    const std::size_t first = whole_from(at - kAround);
    const std::string_view around = text.substr(first, whole_from(at + kAround) - first);
    std::vector<int> parts = encode(around.substr(0, at - first));
    std::ranges::copy(encode(around.substr(at - first), /*continues=*/true),
                      std::back_inserter(parts));
    if (parts == encode(around)) {
      return at;
    }
  }
  return 0;
}

}  // namespace text
