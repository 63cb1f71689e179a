#include "chat_template.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <map>

#include "unicode.h"

namespace text {
namespace {

constexpr std::string_view kContent = "{content}";

std::string before_content(const std::string& turn) { return turn.substr(0, turn.find(kContent)); }
std::string after_content(const std::string& turn) {
  return turn.substr(turn.find(kContent) + kContent.size());
}

/// As Jinja reads its strings.
std::string unescaped(const std::string& text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '\\' && at + 1 < text.size();
    at += is_escape ? 1 : 0;
    result += is_escape && text[at] == 'n' ? '\n' : text[at];
  }
  return result;
}

}  // namespace

void ChatTemplate::describe(trainer::Args<ChatTemplate>& args) {
  using O = ChatTemplate;
  args.field("start", &O::start,
             "The text before a conversation's first message, such as \"<s>\".");
  args.field("system", &O::system, "A system message, with {content} in place of its text.");
  args.field("user", &O::user, "A message of the user, with {content} in place of its text.")
      .required();
  args.field("assistant", &O::assistant,
             "An answer, with {content} in place of its text. The loss counts that text and the "
             "marker after it.")
      .required();
  args.field("default_system", &O::default_system,
             "The system message of a conversation that starts without one.");
}

bool ChatTemplate::is_chat_ml(const std::string& own_template) {
  const auto has = [&](const char* part) { return own_template.find(part) != std::string::npos; };
  return has("<|im_start|>") && has("<|im_end|>") && !has("<think>") && !has("<|im_sep|>") &&
         !has("bos_token");
}

ChatTemplate ChatTemplate::chat_ml(const std::string& own_template) {
  const auto turn = [](const char* role) {
    return c10::str("<|im_start|>", role, "\n", kContent, "<|im_end|>\n");
  };
  ChatTemplate result{.start = "",
                      .system = turn("system"),
                      .user = turn("user"),
                      .assistant = turn("assistant"),
                      .default_system = ""};
  const std::string text = is_chat_ml(own_template) ? unescaped(own_template) : "";
  const std::string opening = before_content(result.system);
  // A default is a whole turn within one of the template's strings.
  for (std::size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    const std::string content = text.substr(at, text.find("<|im_end|>", at) - at);
    if (!content.starts_with('\'') && !content.starts_with('"') &&
        content.find("{{") == std::string::npos && content.find("{%") == std::string::npos) {
      result.default_system = content;
      break;
    }
  }
  return result;
}

void ChatTemplate::check() const {
  for (const auto& [name, turn] :
       {std::pair{"system", &system}, {"user", &user}, {"assistant", &assistant}}) {
    const std::size_t place = turn->find(kContent);
    TORCH_CHECK((turn == &system && system.empty()) ||
                    (place != std::string::npos && place == turn->rfind(kContent)),
                "tokenizer.chat_template.", name, " must have ", kContent, " once");
    TORCH_CHECK(turn->find("\\n") == std::string::npos, "tokenizer.chat_template.", name,
                R"( has a backslash before an n; for a line break, write "\n" in double quotes)");
  }
}

std::vector<Stretch> ChatTemplate::render(const std::vector<Message>& messages) const {
  std::vector<Stretch> stretches = {{.text = start}};
  const auto add = [&](const Message& message) {
    const std::map<std::string, const std::string*> turns = {
        {"system", &system}, {"user", &user}, {"assistant", &assistant}};
    TORCH_CHECK(turns.contains(message.role) && !turns.at(message.role)->empty(),
                "a message has the role \"", message.role.substr(0, 40),
                "\", and the chat template has only ", system.empty() ? "" : "system, ",
                "user and assistant");
    const std::string& turn = *turns.at(message.role);
    stretches.back().text += before_content(turn);
    if (message.is_learnt) {
      stretches.push_back({.text = message.content + end_of_answer(), .is_learnt = true});
      stretches.push_back({.text = after_content(turn).substr(end_of_answer().size())});
    } else {
      stretches.back().text += message.content + after_content(turn);
    }
  };
  if (!default_system.empty() && (messages.empty() || messages.front().role != "system")) {
    add({.role = "system", .content = default_system});
  }
  std::ranges::for_each(messages, add);
  return stretches;
}

std::string ChatTemplate::prompt_for(const std::vector<Message>& messages) const {
  std::string text;
  for (const Stretch& stretch : render(messages)) {
    text += stretch.text;
  }
  return text + before_content(assistant);
}

std::string ChatTemplate::end_of_answer() const {
  const std::string after = after_content(assistant);
  const std::string_view marker = without_trailing_space(after);
  return marker.empty() ? after : std::string(marker);
}

}  // namespace text
