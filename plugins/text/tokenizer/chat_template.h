#pragma once

#include <trainer/args.h>

#include <optional>
#include <string>
#include <vector>

namespace text {

struct Message {
  std::string role;
  std::string content;
  /// Whether the loss counts it.
  bool is_learnt = false;
};

/// A text in stretches, of which the loss counts some.
struct Stretch {
  std::string text;
  bool is_learnt = false;
};

/// How messages are written out.
struct ChatTemplate {
  std::string start;
  std::string system;
  std::string user;
  std::string assistant;
  std::string default_system;

  static void describe(trainer::Args<ChatTemplate>& args);

  /// With the default system message of the model's own Jinja template, if that is ChatML too.
  static ChatTemplate chat_ml(const std::string& own_template);
  /// Whether a model's Jinja template writes plain messages as ChatML does.
  static bool is_chat_ml(const std::string& own_template);

  /// Throws if a role's template lacks the place for its content.
  void check() const;
  std::vector<Stretch> render(const std::vector<Message>& messages) const;
  /// The text after which a model answers these messages.
  std::string prompt_for(const std::vector<Message>& messages) const;
  /// What the model writes when its answer is complete.
  std::string end_of_answer() const;
};

}  // namespace text
