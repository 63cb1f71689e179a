#include "generator.h"

#include <torch/torch.h>

#include <sstream>

#include "records.h"
#include "text_file.h"
#include "token_file.h"
#include "tokenizer/unicode.h"

namespace text {
namespace {

using torch::Tensor;
using trainer::Batch;

std::string read_prompt(const fs::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  TORCH_CHECK(stream, "it cannot be read: ", c10::utils::str_error(errno));
  std::ostringstream all;
  all << stream.rdbuf();
  std::string prompt = all.str();
  check_text(prompt, file);
  // Editors and echo end a file with a line break, which is no part of the sentence to go on with.
  for (const char last : {'\n', '\r'}) {
    if (prompt.ends_with(last)) {
      prompt.pop_back();
    }
  }
  return prompt;
}

void write_file(const fs::path& file, std::string_view bytes) {
  TORCH_CHECK(std::ofstream(file, std::ios::binary) << bytes << std::flush,
              "cannot write the result: ", c10::utils::str_error(errno));
}

}  // namespace

Generator::Generator(const GeneratorOptions& options, const trainer::Context& context,
                     const HasLimits* limits)
    : options_(options),
      tokenizer_(options.tokenizer),
      context_(context),
      model_(context.model()),
      limits_(limits) {}

void Generator::predict(trainer::Prediction& prediction) {
  if (holds_tokens(prediction.input())) {
    const Tensor given = map_tokens(prediction.input());
    const Tensor prompt = given.to(torch::kInt);
    const auto* first = prompt.const_data_ptr<int>();
    const bool is_narrow = given.element_size() <= 2;
    const int64_t choices = is_narrow ? UINT16_MAX + 1 : INT_MAX;
    const Tensor tokens =
        torch::tensor(extend({first, first + prompt.numel()}, choices, [](auto& /*added*/) {
          return false;
        })).to(is_narrow ? torch::kUInt16 : torch::kUInt32);
    write_file(prediction.output(is_narrow ? ".bin" : ".u32"),
               {static_cast<const char*>(tokens.const_data_ptr()), tokens.nbytes()});
    return;
  }
  if (limits_ != nullptr) {
    require_vocabulary(tokenizer_.size(), *limits_, context_);
  }
  if (is_json_lines(prediction.input())) {
    std::string lines;
    for_each_line(prediction.input(), [&](const JsonLine& line) {
      line.read(prediction.input(), [&](Json record) {
        record["generated"] = answer(record);
        lines += record.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
      });
    });
    write_file(prediction.output(".jsonl"), lines);
    return;
  }
  const std::string prompt = read_prompt(prediction.input());
  if (!is_utf8(prompt)) {
    context_.warn(prediction.input().string() + " has bytes that are not UTF-8; save it as UTF-8");
  }
  write_file(prediction.output(".txt"), prompt + continuation(prompt, tokenizer_.start(), ""));
}

/// A conversation's last answer is left out, so that a validation file can be compared with.
std::string Generator::answer(const Json& record) {
  const Json& given = member(record, member(record, "messages").is_null() ? "prompt" : "messages");
  TORCH_CHECK(given.is_string() || given.is_array(), "it ", keys_of(record),
              R"(, and needs "prompt" or "messages")");
  if (given.is_string()) {
    return continuation(given, tokenizer_.start(), "");
  }
  if (const std::string doubt = tokenizer_.doubt_about_chat();
      !doubt.empty() && !std::exchange(has_warned_, true)) {
    context_.warn(doubt);
  }
  std::vector<Message> messages = messages_of(given, /*has_answers=*/false);
  if (!messages.empty() && messages.back().role == "assistant") {
    messages.pop_back();
  }
  const ChatTemplate& chat = tokenizer_.chat_template();
  return continuation(chat.prompt_for(messages), {}, chat.end_of_answer());
}

/// What the model writes after `start` and `prompt`, up to the end token or the `marker`.
std::string Generator::continuation(const std::string& prompt, std::vector<int> start,
                                    const std::string& marker) const {
  const std::ptrdiff_t hidden = std::ssize(start);
  std::ranges::copy(tokenizer_.encode(prompt), std::back_inserter(start));
  // A token's text can depend on those before it, as a leading space does.
  const std::size_t known = tokenizer_.decode({start.begin() + hidden, start.end()}).size();
  std::string text;
  extend(start, tokenizer_.size(), [&](const std::vector<int>& tokens) {
    if (tokens.back() == tokenizer_.end()) {
      return true;
    }
    text = tokenizer_.decode({tokens.begin() + hidden, tokens.end()}).erase(0, known);
    const std::size_t end = marker.empty() ? std::string::npos : text.find(marker);
    text.resize(std::min(end, text.size()));
    return end != std::string::npos;
  });
  return text;
}

/// Adds tokens under `choices`, until there are enough or the text `is_complete`.
std::vector<int> Generator::extend(
    std::vector<int> tokens, int64_t choices,
    const std::function<bool(const std::vector<int>&)>& is_complete) const {
  TORCH_CHECK(!tokens.empty(), "the prompt is empty");
  const int64_t window = limits_ == nullptr ? INT64_MAX : limits_->context();
  TORCH_CHECK(std::ranges::min(tokens) >= 0 &&
                  (limits_ == nullptr || std::ranges::max(tokens) < limits_->vocab_size()),
              "the prompt has a token past the model's vocab_size");
  int64_t first = std::max<int64_t>(0, std::ssize(tokens) - window);
  Tensor past;
  for (int64_t added = 0; added < options_.new_tokens; ++added) {
    // Starting again from half a window costs far less than sliding it by each token.
    if (std::ssize(tokens) - first > window) {
      first = std::ssize(tokens) - (window / 2);
      past.reset();
    }
    const std::vector<int64_t> unseen(past.defined() ? tokens.end() - 1 : tokens.begin() + first,
                                      tokens.end());
    const Batch output =
        model_({{"input", torch::tensor(unseen).unsqueeze(0).to(context_.device())},
                {"past", past.defined() ? past : torch::empty({0})}});
    past = output.contains("past") ? output["past"] : Tensor();
    tokens.push_back(draw(output["output"][0][-1].slice(0, 0, choices).to(torch::kDouble)));
    if (is_complete(tokens)) {
      break;
    }
  }
  return tokens;
}

int Generator::draw(const Tensor& logits) const {
  if (options_.temperature == 0) {
    return logits.argmax().item<int>();
  }
  const auto [best, tokens] =
      logits.topk(std::min(options_.top_k.value_or(logits.numel()), logits.numel()));
  return tokens[(best / options_.temperature).softmax(0).multinomial(1).item<int64_t>()]
      .item<int>();
}

}  // namespace text
