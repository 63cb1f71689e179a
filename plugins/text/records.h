#pragma once

// What a line of a JSONL file is trained as.

#include "json_lines.h"
#include "tokenizer/tokenizer.h"

namespace text {

/// The keys of a record. If any is set, only that kind of record is read.
struct RecordKeys {
  std::optional<std::string> text_field;
  std::optional<std::string> prompt_field;
  std::optional<std::string> completion_field;
  std::optional<std::string> messages_field;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    using O = RecordKeys;
    args.field("text_field", &O::text_field,
               "The key of a document in a .jsonl file, if it is not \"text\".");
    args.field("prompt_field", &O::prompt_field,
               "The key of a prompt in a .jsonl file, if it is not \"prompt\".");
    args.field("completion_field", &O::completion_field,
               "The key of a prompt's answer in a .jsonl file, if it is not \"completion\".");
    args.field("messages_field", &O::messages_field,
               "The key of a conversation in a .jsonl file, if it is not \"messages\".");
  }
};

struct Example {
  enum class Kind : std::uint8_t { kDocument, kCompletion, kConversation } kind;
  /// One that the loss does not count is stored as its complement, which is negative.
  std::vector<int> tokens;
};

Example example_of(const Json& record, const RecordKeys& keys, const Tokenizer& tokenizer);

/// The assistant's messages are learnt if `has_answers`.
std::vector<Message> messages_of(const Json& list, bool has_answers);

}  // namespace text
