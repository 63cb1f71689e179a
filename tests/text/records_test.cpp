// JSONL files, and what the text plugin refuses. Python's results are in tests/fine_tuning.

#include "plugins/text/model/dropout_schedule.h"
#include "sdk/host/progress.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// base.toml trains a tiny GPT on the bytes of data.jsonl, in one batch.
class Records : public EndToEnd {
 protected:
  Records() {
    write("base.toml", R"(model = { path = "text.GPT", args = { layers = 1, width = 8 } }
loss_function = { path = "std.cross_entropy", args.class_dim = -1 }
trainer.path = "text.LanguageModel"
[train_dataset]
path = "text.Tokens"
args = { files = ["data.jsonl"], context = 100, cache_dir = "cache", pack = false }
dataloader.shuffle = false
)");
  }

  /// Each row's targets, with a dot for one that does not count.
  static Words targets(const std::string& lines, const Words& keys = {}) {
    write("data.jsonl", lines);
    fs::remove_all("run");
    train("run", tap("std.cross_entropy") +
                     set(keys + Words{"loss_function.args.loss.args.class_dim=-1"}));
    Words rows;
    for (const at::Tensor& row : tapped("run").at("target").unbind()) {
      rows.emplace_back(core::bytes_of(row.masked_fill(row < 0, '.').to(at::kByte)));
    }
    return rows;
  }

  static std::string refusal(const std::string& lines, const Words& keys = {}) {
    write("data.jsonl", lines);
    return failure(2, "refused", set(keys));
  }
};

TEST_F(Records, AreReadAsEditorsSaveThem) {
  EXPECT_THAT(targets("\xEF\xBB\xBF{\"text\": \"abc\"}\r\n\r\n {\"prompt\": \"abc\", "
                      "\"completion\": \"de\", \"id\": 1} "),
              ElementsAre("bc..", "..de"));
  EXPECT_THAT(targets(R"({"q": "ab", "a": "c", "text": "no"})",
                      {"train_dataset.args={ prompt_field = 'q', completion_field = 'a' }"}),
              ElementsAre(".c"));
}

TEST_F(Records, AreWrittenOutByTheConfigsTemplate) {
  const std::string chat =
      R"({"messages": [{"role": "user", "content": "{content}"}, {"role": "assistant", "content": "no", "weight": 0},)"
      R"({"role": "user", "content": "b"}, {"role": "assistant", "content": "yes"}]})";
  EXPECT_THAT(
      targets(
          chat,
          {R"(tokenizer.chat_template={ start = "^", user = "U{content}", assistant = "A{content}$\n" })"}),
      ElementsAre("..................yes$"));
  EXPECT_THAT(targets(chat, {"train_dataset.args.context=200"}),
              ElementsAre(std::string(122, '.') + "yes<|im_end|>"));
}

TEST_F(Records, MayHaveShareGptsKeysOrTextInParts) {
  EXPECT_THAT(targets(R"({"talk": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}
{"talk": [{"role": "user", "content": "a"}, {"role": "assistant", "content": [{"type": "text", "text": "c"}]}]})",
                      {"train_dataset.args.messages_field=talk",
                       "tokenizer.chat_template={ user = '{content}', assistant = '{content}$' }"}),
              ElementsAre("b$", "c$"));
}

TEST_F(Records, ArePackedWholeAndOnlyDocumentsAreSplit) {
  const std::string lines = R"({"text": "abcdefghi"}
{"prompt": "ab", "completion": "cdefghij"}
{"prompt": "abcdefgh", "completion": "i"}
{"text": "xyz"}
)";
  EXPECT_THAT(targets(lines, {"train_dataset.args={ context = 5, pack = true }"}),
              ElementsAre("bcdef", "ghiyz", ".cdef"));
  EXPECT_THAT(read("run/logs/rank0.log"),
              has("2 of 4 examples", "1 lose their end", "1 are left out"));
}

TEST_F(Records, ThatCannotBeUsedAreRefusedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"instruction": "a", "output": "b"})", R"(has the keys "instruction", "output")"},
      {R"({"text": 1})", "must be a string"},
      {R"({"text": "a",})", "not JSON"},
      {R"({"text": "a"},)", "one whole JSON object"},
      {"{\"text\": \"caf\xE9\"}", "not UTF-8"},
      {R"({"messages": [{"role": "user", "content": "a"}]})", "no message of the assistant"},
      {R"({"messages": [{"role": "tool", "content": "a"}, {"role": "assistant", "content": "b"}]})",
       "role \"tool\""},
      {R"({"messages": [{"who": "me", "content": "a"}]})", "\"role\" must be a string"},
      {R"({"messages": [{"role": "assistant", "content": "a", "weight": 0.5}]})", "0 or 1"},
      {"{\"text\": " + std::string(100'000, '[') + "}", "levels deep"}};
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(refusal("{\"text\": \"good\"}\n" + line), has("data.jsonl:2: ", cause));
  }
  EXPECT_TRUE(fs::is_empty("cache"));
  EXPECT_THAT(refusal("", {"tokenizer.chat_template={ user = 'a', assistant = '{content}' }"}),
              has("user must have {content} once"));
}

constexpr const char* kTokenizer =
    R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "?": 2}, "merges": [], "unk_token": "?"}})";

TEST_F(Records, SayWhenTheModelHasAnotherTemplate) {
  write("data.jsonl", R"({"messages": [{"role": "assistant", "content": "ab"}]})");
  write("model/tokenizer.json", kTokenizer);
  write("model/tokenizer_config.json", R"({"chat_template": "[INST] {{ messages[0].content }}"})");
  EXPECT_THAT(train("run", set({"tokenizer.model=model"})).err,
              has("own chat template is not ChatML"));
}

TEST_F(Records, ATokenizerIsRefusedByWhatItNeeds) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model": {"type": "Unigram"}})", "\"Unigram\""},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"merges": ["a c"]}})", "not in its vocab"},
      {R"({"model": {"vocab": {"a": 7}}})", "gaps"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}]}})",
       "\"Lowercase\""},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "\"Whitespace\""},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "Removed"}})",
       "\"Removed\""},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\w+"}, "behavior": "Isolated"}})",
       "has \\w"},
      {R"({"post_processor": {"type": "RobertaProcessing"}})", "\"RobertaProcessing\""},
      {R"({"decoder": {"type": "WordPiece"}})", "\"WordPiece\""},
      {R"({"truncation": {"max_length": 5}})", "truncation"},
      {R"({"added_tokens": [{"id": 3, "content": "c", "single_word": true}]})", "single_word"}};
  for (const auto& [patch, cause] : cases) {
    Json json = Json::parse(kTokenizer);
    json.merge_patch(Json::parse(patch));
    write("tokenizer.json", json.dump());
    EXPECT_THAT(refusal(R"({"text": "ab"})", {"tokenizer.model=tokenizer.json"}),
                has("tokenizer.json: ", cause));
  }
}

TEST_F(Records, APretrainedModelIsRefusedByWhatItNeeds) {
  train("other",
        set({"train_dataset={ inherit = false, path = 'probe.Points' }",
             "model={ inherit = false, path = 'probe.Net' }", "trainer.path=std.Supervised"}));
  write("model/model.safetensors", read("other/checkpoints/latest/model.safetensors"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model_type": "bert"})", "pytorch.Model"},
      {R"({"rope_scaling": {"rope_type": "yarn"}})", "\"yarn\""},
      {R"({"quantization_config": {"bits": 4}})", "quantized"},
      {R"({"hidden_act": "mish"})", "\"mish\""},
      {R"({"hidden_size": null})", "hidden_size must be"},
      {R"({"rms_norm_eps": "1e-5"})", "config.json: rms_norm_eps: "},
      {"{}", "they lack model.embed_tokens.weight"}};
  for (const auto& [patch, cause] : cases) {
    Json json = {
        {"model_type", "llama"},         {"vocab_size", 256},      {"hidden_size", 8},
        {"intermediate_size", 8},        {"num_hidden_layers", 1}, {"num_attention_heads", 2},
        {"max_position_embeddings", 100}};
    json.merge_patch(Json::parse(patch));
    write("model/config.json", json.dump());
    EXPECT_THAT(
        refusal(R"({"text": "ab"})",
                {"model={ inherit = false, path = 'text.Pretrained', args.model = 'model' }"}),
        has(cause));
  }
}

TEST_F(Records, BenchmarksGoBesideTheHeldOutLossAndAreCheckedFirst) {
  write("data.jsonl", R"({"text": "some text"})");
  write("own.jsonl", R"({"context": "a", "choices": ["b", "cd"], "answer": 1})");
  const std::string text =
      "{ path = 'text.Tokens', args = { files = ['data.jsonl'], cache_dir = 'cache' } }";
  const Words both =
      set({"validation_dataset={ path = 'text.MultipleChoice', args = { benchmarks.own = "
           "'own.jsonl', held_out = " +
           text + " } }"});
  train("both", both);
  train("text", set({"validation_dataset=" + text}));
  EXPECT_EQ(summary("both")["scores"]["loss"], summary("text")["scores"]["loss"]);
  EXPECT_EQ(summary("both")["scores"]["own/acc"], 0);
  write("own.jsonl", R"({"ctx": "a", "endings": ["b", "c"], "label": ""})");
  EXPECT_THAT(failure(2, "run", both), has("own.jsonl:1", "a test set may have no answers"));
  write("own.csv", "Which?, a, b, c, d, B\n");
  EXPECT_THAT(failure(2, "run", both + set({"validation_dataset.args.benchmarks.own=own.csv"})),
              has("spaces after its commas"));
}

TEST_F(Records, ALargeVocabularyHasThePlainLossInChunks) {
  write("data.jsonl", R"({"prompt": "a question", "completion": "and its answer"})");
  const Words flags = set({"model.args.vocab_size=50000", "train_dataset.args.pack=true",
                           "optimizer={ path = 'std.SGD', lr = 1 }"});
  train("chunks", flags);
  // This much smoothing changes no digit, but takes LibTorch's own way.
  train("plain", flags + set({"loss_function.args.label_smoothing=1e-12"}));
  EXPECT_NEAR(metrics("chunks", "train")[0]["loss"], metrics("plain", "train")[0]["loss"], 1e-5);
  EXPECT_LT(largest_difference(weights("chunks"), weights("plain")), 1e-5);
}

TEST_F(Records, DropoutFollowsItsSchedule) {
  const auto shares = [](const text::DropoutSchedule& schedule) {
    std::vector<double> all;
    all.reserve(8);
    for (int64_t step = 0; step < 8; ++step) {
      all.push_back(schedule.at(Progress({.step = step, .total_steps = 8, .planned_steps = 8})));
    }
    return all;
  };
  EXPECT_THAT(shares({.from = 0.5, .to = 0, .start_step = 2, .end_step = 6}),
              ElementsAre(0.5, 0.5, 0.5, 0.375, 0.25, 0.125, 0, 0));
  EXPECT_THAT(shares({.shape = "triangle", .from = 0, .to = 0.5, .end_step = {}, .cycles = 2}),
              ElementsAre(0, 0.25, 0.5, 0.25, 0, 0.25, 0.5, 0.25));

  write("data.jsonl", R"({"text": "some text"})");
  const auto losses = [](const std::string& folder, const std::string& args) {
    train(folder,
          set({"trainer.train={ epochs = 2, log_interval = 1 }", "model.args={ " + args + " }"}));
    return column(metrics(folder, "train"), "loss");
  };
  const auto scheduled =
      losses("scheduled", "dropout_schedule = { from = 0.5, to = 0, end_step = 1 }");
  const auto constant = losses("constant", "dropout = 0.5");
  EXPECT_EQ(scheduled[0], constant[0]);
  EXPECT_NE(scheduled[1], constant[1]);
}

}  // namespace
}  // namespace trainer::test
