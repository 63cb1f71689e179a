#pragma once

// Benchmarks in their public layouts, with the prompts of lm-evaluation-harness and no examples.

#include <filesystem>
#include <string>
#include <vector>

namespace text {

struct Question {
  struct Choice {
    std::string context;
    /// What is scored. A space goes before it.
    std::string continuation;
  };

  std::vector<Choice> choices;
  int64_t answer = 0;
  /// Whether the choices differ in length, so that a score for each character means something.
  bool normalizes = false;
};

/// Reads MMLU's CSV, or JSON Lines whose keys show the benchmark.
std::vector<Question> read_questions(const std::filesystem::path& file);

}  // namespace text
