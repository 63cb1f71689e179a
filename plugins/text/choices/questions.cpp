#include "questions.h"

#include "../../common/files.h"
#include "../json_lines.h"
#include "../text_file.h"
#include "../tokenizer/unicode.h"

namespace text {
namespace {

using Texts = std::vector<std::string>;

std::string stripped(const std::string& text) {
  return std::string(without_trailing_space(without_leading_space(text)));
}

/// An answer is one of the `labels`, written as a text or as a number.
int64_t answer_among(const Json& answer, const Texts& labels) {
  const std::string text = answer.is_string() ? stripped(answer) : answer.dump();
  const auto found = std::ranges::find(labels, text);
  TORCH_CHECK(found != labels.end(), "its answer is ", answer.dump(), ", and must be one of ",
              c10::Join(", ", labels),
              answer.is_null() || text.empty() || text == "-1"
                  ? "; a test set may have no answers, so take the validation set"
                  : "");
  return found - labels.begin();
}

Texts numbers(std::size_t count, std::size_t first = 0) {
  Texts labels;
  for (std::size_t number = first; number < first + count; ++number) {
    labels.push_back(std::to_string(number));
  }
  return labels;
}

Question with_context(const std::string& context, const Texts& continuations, int64_t answer,
                      bool normalizes) {
  TORCH_CHECK(continuations.size() > 1, "it needs at least two choices");
  Question question{.choices = {}, .answer = answer, .normalizes = normalizes};
  for (const std::string& continuation : continuations) {
    question.choices.push_back({.context = context, .continuation = continuation});
  }
  return question;
}

/// The hub's copy has lists of labels and texts, and the original a list of both under a "stem".
Question arc(const Json& record) {
  const Json& question = record.at("question");
  Texts labels;
  Texts texts;
  if (question.is_object()) {
    for (const Json& choice : question.at("choices")) {
      labels.push_back(choice.at("label"));
      texts.push_back(choice.at("text"));
    }
  } else {
    record.at("choices").at("label").get_to(labels);
    record.at("choices").at("text").get_to(texts);
  }
  TORCH_CHECK(labels.size() == texts.size(),
              "its choices have another number of labels than of texts");
  const std::string stem = question.is_object() ? question.at("stem") : question;
  return with_context("Question: " + stem + "\nAnswer:", texts,
                      answer_among(record["answerKey"], labels), /*normalizes=*/true);
}

/// Without WikiHow's headings in brackets.
std::string cleaned(const std::string& original) {
  std::string text = replace_all(stripped(original), " [title]", ". ");
  for (std::size_t open = 0; (open = text.find('[', open)) != std::string::npos;) {
    const std::size_t close = text.find_first_of("]\n", open);
    if (close != std::string::npos && text[close] == ']') {
      text.erase(open, close + 1 - open);
    } else {
      open = close;
    }
  }
  return replace_all(text, "  ", " ");
}

std::string capitalized(const std::string& text) {
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    const int32_t character = take_character(rest);
    result += to_utf8(result.empty() ? utf8proc_totitle(character) : utf8proc_tolower(character));
  }
  return result;
}

Question hellaswag(const Json& record) {
  Texts endings = record["endings"];
  std::ranges::transform(endings, endings.begin(), cleaned);
  const std::string topic =
      record.contains("activity_label") ? record["activity_label"].get<std::string>() + ": " : "";
  const std::string context = record.contains("ctx_a") ? record["ctx_a"].get<std::string>() + " " +
                                                             capitalized(record.at("ctx_b"))
                                                       : record.at("ctx").get<std::string>();
  return with_context(cleaned(topic + context), endings,
                      answer_among(member(record, "label"), numbers(endings.size())),
                      /*normalizes=*/true);
}

/// Only what follows the blank is scored, after each option in its place.
Question winogrande(const Json& record) {
  const std::string sentence = record.at("sentence");
  const std::size_t blank = sentence.find('_');
  TORCH_CHECK(blank != std::string::npos, "its sentence has no _");
  Question question{.choices = {}, .answer = answer_among(member(record, "answer"), numbers(2, 1))};
  for (const char* option : {"option1", "option2"}) {
    question.choices.push_back(
        {.context = sentence.substr(0, blank) + record.at(option).get<std::string>(),
         .continuation = stripped(sentence.substr(blank + 1))});
  }
  return question;
}

Question mmlu(const std::string& subject, const std::string& question, const Texts& choices,
              const Json& answer) {
  TORCH_CHECK(choices.size() <= 26, "it has more choices than there are letters");
  std::string context = subject.empty()
                            ? ""
                            : "The following are multiple choice questions (with answers) about " +
                                  replace_all(subject, "_", " ") + ".\n\n";
  context += stripped(question);
  Texts letters;
  for (const std::string& choice : choices) {
    letters.emplace_back(1, static_cast<char>('A' + letters.size()));
    context += c10::str("\n", letters.back(), ". ", choice);
  }
  return with_context(context + "\nAnswer:", letters,
                      answer_among(answer, answer.is_string() ? letters : numbers(letters.size())),
                      /*normalizes=*/false);
}

Question question_of(const Json& record) {
  if (record.contains("answerKey")) {
    return arc(record);
  }
  if (record.contains("endings")) {
    return hellaswag(record);
  }
  if (record.contains("option1")) {
    return winogrande(record);
  }
  if (record.contains("sentence_good")) {
    return with_context("", {record["sentence_good"], record.at("sentence_bad")}, 0,
                        /*normalizes=*/false);
  }
  TORCH_CHECK(
      record.contains("choices") && (record.contains("question") || record.contains("context")),
      "it ", keys_of(record),
      R"(, which are not those of ARC, HellaSwag, WinoGrande, MMLU or BLiMP; for your own questions, write "context", "choices" and "answer")");
  TORCH_CHECK(
      !record.contains("context") || !record.contains("question"),
      R"(it has both a "context" and a "question"; put all that comes before a choice into "context")");
  const Texts choices = record["choices"];
  if (record.contains("context")) {
    return with_context(record["context"], choices,
                        answer_among(member(record, "answer"), numbers(choices.size())),
                        /*normalizes=*/true);
  }
  return mmlu(member_or<std::string>(record, "subject", ""), record["question"], choices,
              member(record, "answer"));
}

/// Takes one row of RFC 4180 off `text`.
Texts take_row(std::string_view& text) {
  Texts fields(1);
  bool is_quoted = false;
  for (bool may_quote = true; !text.empty();) {
    const char letter = text.front();
    text.remove_prefix(1);
    if (letter == '"' && is_quoted && text.starts_with('"')) {
      fields.back() += letter;
      text.remove_prefix(1);
    } else if (letter == '"' && (is_quoted || may_quote)) {
      is_quoted = !is_quoted;
    } else if (!is_quoted && letter == '\n') {
      break;
    } else if (!is_quoted && letter == ',') {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
    may_quote = !is_quoted && letter == ',';
  }
  TORCH_CHECK(!is_quoted, "a quote is never closed");
  return fields;
}

std::vector<Question> read_mmlu(const std::filesystem::path& file) {
  std::string text = read_whole(file);
  check_text(text, file);
  TORCH_CHECK(is_utf8(text), file.string(), " has bytes that are not UTF-8; save it as UTF-8");
  text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
  std::string subject = file.stem();
  for (const std::string_view split : {"_test", "_val", "_dev"}) {
    if (subject.ends_with(split)) {
      subject.erase(subject.size() - split.size());
    }
  }
  std::vector<Question> questions;
  for (std::string_view rest = text; !rest.empty();) {
    reading(c10::str(file.string(), ", question ", questions.size() + 1), [&] {
      const Texts row = take_row(rest);
      if (!stripped(c10::Join("", row)).empty()) {
        TORCH_CHECK(row.size() == 6, "it has ", row.size(),
                    " fields; MMLU's files have a question, four choices and a letter, with commas "
                    "between them");
        TORCH_CHECK(!row.back().starts_with(' '),
                    "it has spaces after its commas, which would count as part of each choice");
        questions.push_back(
            mmlu(subject, row.front(), {row.begin() + 1, row.end() - 1}, row.back()));
      }
    });
  }
  return questions;
}

}  // namespace

std::vector<Question> read_questions(const std::filesystem::path& file) {
  if (common::lower_extension(file.native()) == ".csv") {
    return read_mmlu(file);
  }
  TORCH_CHECK(common::start_of(file, 4) != "PAR1", file.string(),
              " is a Parquet file; write it as JSON Lines, as with the datasets library's to_json");
  std::vector<Question> questions;
  for_each_line(file, [&](const JsonLine& line) {
    line.read(file, [&](const Json& record) { questions.push_back(question_of(record)); });
  });
  return questions;
}

}  // namespace text
