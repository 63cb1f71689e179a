#include "records.h"

#include <span>

namespace text {
namespace {

std::string text_at(const Json& object, const std::string& key) {
  const Json& value = member(object, key);
  TORCH_CHECK(value.is_string(), "\"", key, "\" must be a string, and is ",
              object.contains(key) ? value.type_name() : "missing");
  return value;
}

/// How many of the whole text's tokens lie before the end of each stretch. A token that spans two
/// stretches goes with the second.
std::vector<std::size_t> ends_of(const std::vector<Stretch>& stretches,
                                 const std::vector<int>& whole, const Tokenizer& tokenizer) {
  std::vector<std::size_t> ends;
  std::vector<int> tokens;
  // The text from the latest end that was also one of a token.
  std::string open;
  std::size_t closed = 0;
  for (const Stretch& stretch : stretches) {
    open += stretch.text;
    tokens = tokenizer.encode(open, /*continues=*/closed > 0);
    const auto rest = std::span(whole).subspan(closed);
    const auto same =
        static_cast<std::size_t>(std::ranges::mismatch(tokens, rest).in1 - tokens.begin());
    ends.push_back(closed + same);
    if (same == tokens.size() && tokenizer.cuts_exactly()) {
      closed += same;
      open.clear();
    }
  }
  return ends;
}

/// The text is encoded as a whole, as a model will later see it.
void append_stretches(const std::vector<Stretch>& stretches, const Tokenizer& tokenizer,
                      std::vector<int>& tokens) {
  std::string text;
  for (const Stretch& stretch : stretches) {
    text += stretch.text;
  }
  const std::vector<int> whole = tokenizer.encode(text);
  std::vector<std::size_t> ends = ends_of(stretches, whole, tokenizer);
  ends.back() = whole.size();
  for (std::size_t stretch = 0, at = 0; stretch < stretches.size(); ++stretch) {
    for (; at < ends[stretch]; ++at) {
      tokens.push_back(stretches[stretch].is_learnt ? whole[at] : -1 - whole[at]);
    }
  }
}

/// ShareGPT's files have other words.
std::string role_of(const Json& message) {
  if (message.contains("role") || !message.contains("from")) {
    return text_at(message, "role");
  }
  const std::string from = text_at(message, "from");
  const std::map<std::string, std::string> roles = {{"human", "user"}, {"gpt", "assistant"}};
  return roles.contains(from) ? roles.at(from) : from;
}

std::string content_of(const Json& message) {
  const Json& parts = member(message, "content");
  if (!parts.is_array()) {
    return text_at(message, message.contains("from") && parts.is_null() ? "value" : "content");
  }
  std::string content;
  for (const Json& part : parts) {
    TORCH_CHECK(member(part, "type") == "text", "a message has a part that is not text");
    content += text_at(part, "text");
  }
  return content;
}

Example conversation(const std::vector<Message>& messages, const Tokenizer& tokenizer) {
  TORCH_CHECK(std::ranges::any_of(messages, &Message::is_learnt),
              "it has no message of the assistant to learn");
  Example example{.kind = Example::Kind::kConversation, .tokens = {}};
  append_stretches(tokenizer.chat_template().render(messages), tokenizer, example.tokens);
  return example;
}

Example framed(Example::Kind kind, const std::vector<Stretch>& stretches,
               const Tokenizer& tokenizer) {
  Example example{.kind = kind, .tokens = {}};
  for (const int token : tokenizer.start()) {
    example.tokens.push_back(-1 - token);
  }
  if (kind == Example::Kind::kDocument) {
    std::ranges::copy(tokenizer.encode(stretches.front().text), std::back_inserter(example.tokens));
  } else {
    append_stretches(stretches, tokenizer, example.tokens);
  }
  if (const auto end = tokenizer.end()) {
    example.tokens.push_back(*end);
  }
  return example;
}

}  // namespace

std::vector<Message> messages_of(const Json& list, bool has_answers) {
  TORCH_CHECK(list.is_array(),
              "the messages must be a list of objects with \"role\" and \"content\"");
  std::vector<Message> messages;
  for (const Json& message : list) {
    TORCH_CHECK(member(message, "tool_calls").empty(),
                "a message has tool_calls, which are not supported");
    const Json& weight = member(message, "weight");
    const bool counts = weight.is_null() || weight == 1 || weight == true;
    TORCH_CHECK(counts || weight == 0 || weight == false, "a message's weight must be 0 or 1");
    const std::string role = role_of(message);
    messages.push_back({.role = role,
                        .content = content_of(message),
                        .is_learnt = has_answers && role == "assistant" && counts});
  }
  return messages;
}

Example example_of(const Json& record, const RecordKeys& keys, const Tokenizer& tokenizer) {
  const bool names_pair = keys.prompt_field || keys.completion_field;
  const bool names_any = names_pair || keys.text_field || keys.messages_field;
  const auto has = [&](const std::string& key) { return !member(record, key).is_null(); };
  const std::string messages = keys.messages_field.value_or("messages");
  const std::string prompt = keys.prompt_field.value_or("prompt");
  const std::string completion = keys.completion_field.value_or("completion");
  const std::string text = keys.text_field.value_or("text");
  TORCH_CHECK(member(record, "tools").empty(), "it has tools, which are not supported");

  if ((!names_any || keys.messages_field) && has(messages)) {
    return conversation(messages_of(record[messages], /*has_answers=*/true), tokenizer);
  }
  if ((!names_any || names_pair) && has(prompt) && has(completion)) {
    if (record[prompt].is_array()) {
      std::vector<Message> all = messages_of(record[prompt], /*has_answers=*/false);
      std::ranges::move(messages_of(record[completion], /*has_answers=*/true),
                        std::back_inserter(all));
      return conversation(all, tokenizer);
    }
    return framed(Example::Kind::kCompletion,
                  {{.text = text_at(record, prompt)},
                   {.text = text_at(record, completion), .is_learnt = true}},
                  tokenizer);
  }
  TORCH_CHECK(
      (!names_any || keys.text_field) && has(text), "it ", keys_of(record),
      ", and needs a value for ",
      names_any ? "the fields that the dataset's arguments name"
                : R"("text", for "prompt" and "completion", or for "messages")",
      "\nname other keys in args.text_field, prompt_field, completion_field or messages_field");
  return framed(Example::Kind::kDocument, {{.text = text_at(record, text)}}, tokenizer);
}

}  // namespace text
