// Against tokenizers, transformers, PEFT and lm-eval. The slow tests take the public models.

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

constexpr const char* kGpt2 = "openai-community/gpt2";
constexpr const char* kSmolLm = "HuggingFaceTB/SmolLM2-135M-Instruct";

class HuggingFaceWithPython : public WithPython {
 protected:
  /// Runs `check` on each of the script's results, of which there must be `count`.
  static void for_each(const std::string& script, const Words& arguments, std::size_t count,
                       const std::function<void(const Json&)>& check) {
    const Json results = python(script, arguments);
    if (results.is_null()) {
      GTEST_SKIP() << "the models cannot be downloaded";
    }
    ASSERT_EQ(results.size(), count);
    for (const auto& [name, result] : results.items()) {
      SCOPED_TRACE(name);
      RecordProperty("result_of_" + name, result.dump());
      check(result);
    }
  }

  static void expect_same_tokens(const Json& difference) { EXPECT_EQ(difference, nullptr); }
  static void expect_close(const Json& distance) { EXPECT_LT(distance, 1e-5); }

  static void expect_same_logits(const Json& result) {
    EXPECT_LT(result["logits"], 1e-3);
    EXPECT_EQ(result["generated"][0], result["generated"][1]);
    EXPECT_LT(result["exported"], 1e-6);
    EXPECT_EQ(result["problems"], Json::array());
    EXPECT_EQ(result["has_tokenizer"], true);
  }

  static void expect_same_lora(const Json& result) {
    EXPECT_LT(result["losses"], 1e-4);
    EXPECT_GT(result["learnt"], 1e-2);
    EXPECT_LT(result["adapter"], 1e-3);
    EXPECT_LT(result["merged"], 1e-3);
  }

  static void expect_same_loss(const Json& result) {
    EXPECT_NEAR(result["true"]["loss"], result["expected"], 1e-4);
    EXPECT_NEAR(result["false"]["loss"], result["expected"], 1e-4);
    EXPECT_NEAR(result["training"], result["expected"], 1e-4);
    EXPECT_LT(result["true"]["samples"], 12);
    EXPECT_EQ(result["false"]["samples"], 36);
    EXPECT_EQ(result["generated"][0], result["generated"][1]);
  }

  static void expect_same_scores(const Json& pairs) {
    ASSERT_EQ(pairs.size(), 21);
    for (const auto& [name, pair] : pairs.items()) {
      EXPECT_NEAR(pair[0], pair[1], name.ends_with("confidence") ? 1e-3 : 0) << name;
    }
  }
};

TEST_F(HuggingFaceWithPython, EachKindOfTokenizerGivesTheLibrarysTokens) {
  for_each("tokens.py", {"own"}, 6, expect_same_tokens);
}

TEST_F(HuggingFaceWithPython, EachArchitectureComputesGeneratesAndExportsAsTransformers) {
  for_each("fine_tuning.py", {"logits"}, 4, expect_same_logits);
}

TEST_F(HuggingFaceWithPython, LoraLearnsAsPeftWhichLoadsItsAdapter) {
  for_each("fine_tuning.py", {"lora"}, 2, expect_same_lora);
}

TEST_F(HuggingFaceWithPython, LoraAndFreezeServeImportedModels) {
  for_each("fine_tuning.py", {"imported"}, 4, expect_close);
}

TEST_F(HuggingFaceWithPython, AnAdapterKeepsATiedEmbeddingTiedAndKnowsItsBase) {
  const Json result = python("fine_tuning.py", {"tied"});
  expect_close(result["built"]);
  expect_close(result["imported"]);
  EXPECT_THAT(result["tied target"].dump(), has("lm_head shares its weight"));
  EXPECT_THAT(result["other base"].dump(), has("names no base model"));
}

TEST_F(HuggingFaceWithPython, RecordsCountOnlyTheirAnswersPackedOrPadded) {
  for_each("fine_tuning.py", {"records"}, 1, expect_same_loss);
}

TEST_F(HuggingFaceWithPython, BenchmarksScoreAsInLmEval) {
  for_each("fine_tuning.py", {"choices"}, 1, expect_same_scores);
}

TEST_F(HuggingFaceWithPython, BlockOptionsFollowTheirFormulas) {
  for_each("fine_tuning.py", {"blocks"}, 8, expect_close);
}

TEST_F(HuggingFaceWithPython, PublicTokenizers) {
  for_each("tokens.py", {kGpt2, kSmolLm}, 2, expect_same_tokens);
}
TEST_F(HuggingFaceWithPython, PublicLogits) {
  for_each("fine_tuning.py", {"logits", kGpt2, kSmolLm}, 2, expect_same_logits);
}
TEST_F(HuggingFaceWithPython, PublicLora) {
  for_each("fine_tuning.py", {"lora", kGpt2, kSmolLm}, 2, expect_same_lora);
}
TEST_F(HuggingFaceWithPython, PublicChatTemplate) {
  for_each("fine_tuning.py", {"records", kSmolLm}, 1, expect_same_loss);
}
TEST_F(HuggingFaceWithPython, PublicBenchmarks) {
  for_each("fine_tuning.py", {"choices", kSmolLm}, 1, expect_same_scores);
}

TEST_F(HuggingFaceWithPython, PublicRecipeOfTheReadmeLowersTheHeldOutLoss) {
  if (python("hub.py", {kSmolLm}).is_null()) {
    GTEST_SKIP() << kSmolLm << " cannot be downloaded";
  }
  const Outcome outcome =
      script(R"(python -B -m benchmark.baselines.fine_tuning write_chats 30
                trainer -C smollm2_lora -V -o before
                trainer -C smollm2_lora -o after
                trainer -P after --predict valid.jsonl -o out --set trainer.args.new_tokens=1)",
             with_python() +
                 Words{"PYTHONPATH=" + (source_folder() / "tools").string(), "OMP_NUM_THREADS=2"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_LT(summary("after")["scores"]["loss"],
            summary("before")["scores"]["loss"].get<double>() - 0.1);
  EXPECT_LT(fs::file_size("after/checkpoints/latest/model.safetensors"), 2'000'000);
  EXPECT_EQ(read_lines("out/valid.jsonl").size(), 40);
}

TEST(Readme, HasTheLoraRecipeInAtMostTwentyLines) {
  const std::string text = read(recipe("smollm2_lora"));
  EXPECT_LE(std::ranges::count(text, '\n'), 20);
  EXPECT_THAT(read(source_folder() / "README.md"), has(text));
}

}  // namespace
}  // namespace trainer::test
