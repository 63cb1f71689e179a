#pragma once

#include <trainer/trainer.h>

namespace text {

// What text.MultipleChoice puts into a batch. These have a row for each choice:
constexpr const char* kChoiceInput = "choice_input";
constexpr const char* kChoiceTarget = "choice_target";
/// It is -1 in a benchmark that has no acc_norm.
constexpr const char* kChoiceCharacters = "choice_characters";
/// For each question: the number of choices, the right one, and whether it counts toward the loss.
constexpr const char* kQuestionFacts = "question_facts";
/// A text for each question.
constexpr const char* kBenchmark = "benchmark";

/// Adds the scores of the batch's questions to the step's sums.
void score_questions(trainer::EvalStep& step, const trainer::ModelRef& model);

}  // namespace text
