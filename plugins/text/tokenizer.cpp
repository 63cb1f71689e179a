#include "tokenizer.h"

#include <c10/util/Exception.h>

#include "../common/file_type.h"

namespace text {

Tokenizer::Tokenizer(const TokenizerOptions& options) {
  if (options.model) {
    pieces_ = std::make_unique<sentencepiece::SentencePieceProcessor>();
    TORCH_CHECK(pieces_->Load(options.model->string()).ok(), options.model->string(),
                " is not a SentencePiece model", common::real_type_of(*options.model));
  }
}

std::optional<int> Tokenizer::end() const {
  return pieces_ && pieces_->eos_id() >= 0 ? std::optional(pieces_->eos_id()) : std::nullopt;
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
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
  return pieces_ ? pieces_->DecodeIds(tokens) : std::string(tokens.begin(), tokens.end());
}

}  // namespace text
