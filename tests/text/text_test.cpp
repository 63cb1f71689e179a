#include <numeric>

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

template <class Number>
std::string as_bytes(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

/// base.toml trains a tiny GPT on the bytes of text/, and validates on the same.
class Text : public WithPython {
 protected:
  Text() {
    write("base.toml", R"([train_dataset]
path = "text.Tokens"
args = { files = ["text"], context = 8, cache_dir = "cache" }
dataloader = { global_batch_size = 64, shuffle = false }

[validation_dataset]
path = "text.Tokens"
args = { files = ["text"], context = 8, cache_dir = "cache" }
dataloader.batch_size = 1

[model]
path = "text.GPT"
args = { context = 16, layers = 1, width = 16, heads = 2 }

[loss_function]
path = "std.cross_entropy"
args.class_dim = -1

[metrics.perplexity]
path = "text.Perplexity"

[trainer]
path = "text.LanguageModel"
)");
    write("text/a.txt",
          "\xEF\xBB\xBF"
          "abcdefghij");
  }
  void SetUp() override {}

  /// The tokens that the first step was to predict.
  static std::vector<int64_t> targets(const std::string& folder, const Words& flags = {}) {
    train(folder,
          flags + tap("std.cross_entropy") + set({"loss_function.args.loss.args.class_dim=-1"}));
    const at::Tensor all = tapped(folder).at("target");
    const at::Tensor counted = all.masked_select(all != -100);
    return {counted.const_data_ptr<int64_t>(), counted.const_data_ptr<int64_t>() + counted.numel()};
  }
};

TEST_F(Text, IsTokenisedOnceAndAgainWhenItChanges) {
  write("text/deeper/b.txt", "é");
  write("text/.hidden", "never read");
  EXPECT_THAT(targets("first"),
              ElementsAre('b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 0xC3, 0xA9));
  EXPECT_THAT(read("first/logs/rank0.log"), has("tokenising"));
  EXPECT_THAT(train("second", {"-W", "2"}).out, Not(has("tokenising")));
  write("text/a.txt", "xyz");
  EXPECT_THAT(targets("third"), ElementsAre('y', 'z', 0xC3, 0xA9));
}

TEST_F(Text, HasLitterOnlyInARunOfTheFirstRelease) {
  write("text/desktop.ini", "xy");
  EXPECT_EQ(targets("new").back(), 'j');
  EXPECT_EQ(targets("old", set({"train_dataset.args.list_as_in_1_0=true"})).back(), 'y');
}

TEST_F(Text, OfSeveralMegabytesLosesNoByte) {
  std::string text;
  while (text.size() < 2'200'000) {
    text += text.size() < 1'200'000 ? "声音" : c10::str(text.size(), "\n");
  }
  write("text/a.txt", text);
  train("run", {"--dry-run"});
  const at::Tensor tokens =
      core::tensor_from_bytes(read(*fs::directory_iterator("cache")), at::kShort);
  EXPECT_TRUE(tokens.to(at::kByte).equal(core::tensor_from_bytes(text, at::kByte)));
}

TEST_F(Text, TakesTokenFilesWithAndWithoutAHeader) {
  std::vector<int32_t> header = {20240520, 1, 3};
  header.resize(256);
  write("text/a.txt", "");
  write("text/b.bin", as_bytes<uint16_t>({1, 2, 40000}));
  write("text/c.bin", as_bytes(header) + as_bytes<uint16_t>({7, 8, 9}));
  EXPECT_THAT(targets("run", set({"model.args.vocab_size=40001"})), ElementsAre(2, 40000, 8, 9));
  EXPECT_THAT(failure(2, "small", {}), has("b.bin has the token 40000", "vocab_size is 256"));
  EXPECT_THAT(read("run/logs/rank0.log"), has("trained with another tokenizer"));
  write("text/b.bin", as_bytes(std::vector<uint32_t>(40, 70000)));
  EXPECT_THAT(failure(2, "wide", {}), has("b.bin seems to hold tokens of 32 bits"));
  fs::rename("text/b.bin", "text/b.u32");
  EXPECT_EQ(targets("wide", set({"model.args.vocab_size=70001"})).front(), 70000);
  write("text/b.bin", "odd");
  EXPECT_THAT(failure(2, "odd", {}), has("b.bin does not hold whole tokens"));
}

/// The header that numpy.save writes.
std::string npy(const std::string& type, const std::string& shape, const char* fortran = "False") {
  std::string dict =
      c10::str("{'descr': '", type, "', 'fortran_order': ", fortran, ", 'shape': (", shape, "), }");
  dict.resize(117, ' ');
  return std::string("\x93NUMPY\1\0\x76\0", 10) + dict + "\n";
}

std::string llmc(std::vector<int32_t> header) {
  header.resize(256);
  return as_bytes(header);
}

TEST_F(Text, OfTokensIsWhatItsHeaderSaysWhateverItsName) {
  fs::remove("text/a.txt");
  write("text/a.npy", npy("<i8", "3,") + as_bytes<int64_t>({1, 2, 3}));
  write("text/b.bin", npy("<u4", "2, 2") + as_bytes<uint32_t>({4, 5, 6, 7}));
  write("text/c.u32", npy("|u1", "2,") + as_bytes<uint8_t>({8, 9}));
  write("text/d.bin", llmc({20240801, 7, 2}) + as_bytes<uint32_t>({10, 11}));
  write("text/e", llmc({20240520, 1, 2}) + as_bytes<uint16_t>({12, 13}));
  EXPECT_THAT(targets("run"), ElementsAre(2, 3, 5, 6, 7, 9, 11, 13));
}

TEST_F(Text, ThatIsNeitherTextNorTokensIsRefusedWithItsCause) {
  std::vector<int64_t> numbers(100);
  std::iota(numbers.begin(), numbers.end(), 100);
  const std::string wide = as_bytes(numbers);
  const std::vector<std::array<std::string, 3>> files = {
      {"x.bin", wide, "64 bits"},
      {"x.u32", wide, "64 bits"},
      {"x.bin", as_bytes(std::vector<uint32_t>(numbers.begin(), numbers.end())), "32 bits"},
      {"x.u32", as_bytes(std::vector<uint16_t>(numbers.begin(), numbers.end())), "of another type"},
      {"x.tokens", wide, "numpy.save"},
      {"x.bin", std::string(100, 'a'), "holds text"},
      {"x.bin", "<!DOCTYPE html><p>Sign in</p>\n", "a web page"},
      {"x.txt", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"x.bin", std::string("\x1F\x8B\x08\0\0\0\0\0", 8), "gzip"},
      {"x.npz", std::string("PK\3\4\0\0", 6), "a zip archive"},
      {"x.npy", npy("<f4", "2,") + "12345678", "<f4"},
      {"x.npy", npy(">u2", "2,") + "1234", "little-endian"},
      {"x.npy", npy("<u2", "2, 2", "True") + "12345678", "Fortran"},
      {"x.npy", npy("<u2", "9,") + "1234", "cut short"},
      {"x.npy", npy("<i2", "2,") + as_bytes<int16_t>({5, -100}), "the token -100"},
      {"x.bin", llmc({20240520, 1, 1}) + "1234", "joined"},
      {"x.bin", llmc({20240326, 3}), "a model"}};
  for (const auto& [name, content, cause] : files) {
    write("text/" + name, content);
    EXPECT_THAT(failure(2, "run", {}), has(name, cause));
    fs::remove("text/" + name);
  }
}

TEST_F(Text, ThatIsUnlikelyToBeMeantIsNamedAlsoWhenItIsCached) {
  write("text/records.txt", "{\"text\": \"a line\"}\n");
  write("text/latin.txt", "caf\xE9 noir");
  write("text/long.txt", "x" + fmt::to_string(fmt::join(Words(30000, "声"), "")));
  write("text/desktop.ini", std::string("\xFF\xFE[\0", 4));
  for (const std::string folder : {"first", "second"}) {
    EXPECT_THAT(train(folder, {"--dry-run"}).err,
                AllOf(has("records.txt: it seems to hold records", "latin.txt: it has bytes"),
                      Not(has("long.txt"))));
  }
  write("text/shard.bin", as_bytes<uint16_t>({1, 2, 3}));
  EXPECT_THAT(train("third", {"--dry-run"}).err, has("a.txt: it lies among files of tokens"));
}

TEST_F(Text, ThatCannotWorkIsRefusedAtTheStart) {
  EXPECT_THAT(failure(2, "run", set({"train_dataset.args.context=17"})),
              has("context is 17", "only 16"));
  EXPECT_THAT(failure(2, "run", set({"model.args.vocab_size=100"})),
              has("256 tokens", "vocab_size is 100"));
  EXPECT_THAT(failure(2, "run", set({"tokenizer.model=base.toml"})),
              has("not a SentencePiece model"));
  write("text/wide.txt", std::string("\xFF\xFE"
                                     "a\0",
                                     4));
  EXPECT_THAT(failure(2, "run", {}), has("wide.txt is in UTF-16"));
}

TEST_F(Text, WeightsItsLossByTokensAcrossRanksAndMicroBatches) {
  // Its two windows have 9 tokens and 1.
  write("text/a.txt", "abcdefghijk");
  const Words flags = set({"train_dataset.args.context=9", "validation_dataset.args.context=9",
                           "optimizer={ path = 'std.SGD', lr = 0.5 }"});
  train("together", flags);
  train("ranks", flags + Words{"-W", "2"});
  train("accumulated", flags + set({"train_dataset.dataloader.global_batch_size=1",
                                    "trainer.train.accumulation_steps=2"}));
  EXPECT_LT(largest_difference(weights("together"), weights("ranks")), 1e-6);
  EXPECT_LT(largest_difference(weights("together"), weights("accumulated")), 1e-6);
  const Json scores = summary("ranks")["scores"];
  EXPECT_NEAR(std::log(scores["perplexity"].get<double>()), scores["loss"], 1e-6);
}

TEST_F(Text, PredictContinuesAPromptPastItsContext) {
  std::string text;
  while (text.size() < 600) {
    text += "the quick brown fox. ";
  }
  write("text/a.txt", text);
  train("run",
        set({"validation_dataset=false", "train_dataset.args.context=16", "optimizer.lr=0.01",
             "trainer.train={ epochs = 150, save_checkpoint_interval = false }"}));
  write("prompts/good.txt", "the quick\r\n");
  write("prompts/empty.txt", "\n");
  EXPECT_THAT(failure(1, "out",
                      Words{"-P", "run", "--predict", "prompts"} +
                          set({"trainer.args={ new_tokens = 50, temperature = 0.1 }"})),
              has("empty.txt", "the prompt is empty"));
  EXPECT_EQ(read("out/good.txt"), text.substr(0, 59));

  // A table's export has null for the columns that a record does not use.
  write("ask.jsonl", R"({"prompt": "the quick", "messages": null})");
  train("answers", Words{"-P", "run", "--predict", "ask.jsonl"} +
                       set({"trainer.args={ new_tokens = 10, temperature = 0.1 }"}));
  EXPECT_EQ(read_lines("answers/ask.jsonl").at(0)["generated"], " brown fox");
}

class TextWithPython : public Text {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)

  /// Fine-tunes for a step with the GPT-2 recipe, and compares with what text.py wrote.
  static void compare(const std::string& start, const Words& keys) {
    fs::copy_file("train.bin", "val.bin");
    const Words flags =
        Words{"-C", recipe("gpt2_finetune"), "-P", start} + tap("std.cross_entropy") +
        set(keys + Words{"loss_function.args.loss.args.class_dim=-1",
                         "train_dataset.args.context=16", "validation_dataset.args.context=16",
                         "scheduler=false", "trainer.train.max_steps=1",
                         "trainer.args={ new_tokens = 8, temperature = 0 }"});
    const Outcome outcome = trainer(flags + Words{"-o", "run"}, {"TOKENS=."});
    ASSERT_EQ(outcome.status, 0) << outcome;
    const TensorMap expected = weights("expected.safetensors");
    const auto error =
        (tapped("run").at("output") - expected.at("logits")).abs().max().item<double>();
    RecordProperty("largest_error", c10::str(error));
    EXPECT_LT(error, 1e-3);
    EXPECT_NEAR(metrics("run", "train").at(0)["loss"], expected.at("loss").item<double>(), 1e-4);
    EXPECT_LT(summary("run")["scores"]["loss"], expected.at("loss").item<double>());

    ASSERT_EQ(trainer(flags + Words{"--predict", "prompt.bin", "-o", "out"}, {"TOKENS=."}).status,
              0);
    EXPECT_TRUE(core::tensor_from_bytes(read("out/prompt.bin"), at::kUInt16)
                    .to(at::kLong)
                    .equal(expected.at("text")));
  }

  static constexpr const char* kSmall =
      "model.args={ vocab_size = 99, context = 32, layers = 2, width = 24, heads = 4 }";
};

TEST_F(TextWithPython, Gpt2sPartsMatchTransformers) {
  python("text.py", {"gpt2"});
  compare("weights.safetensors", {kSmall});
}

TEST_F(TextWithPython, LlamasPartsMatchTransformers) {
  python("text.py", {"llama"});
  compare("weights.safetensors", {kSmall,
                                  "model.args={ kv_heads = 2, positions = 'rope', norm = 'rms', "
                                  "mlp = 'swiglu', bias = false, tie_embeddings = false }"});
}

TEST_F(TextWithPython, PublicGpt2MatchesTransformersAndFineTunes) {
  const Json file = python("hub.py", {"openai-community/gpt2"});
  if (file.is_null()) {
    GTEST_SKIP() << "openai-community/gpt2 cannot be downloaded";
  }
  python("text.py", {file});
  compare(file, {});
}

TEST_F(TextWithPython, SentencePieceGivesPythonsTokens) {
  write("text/a.txt",
        "The quick brown fox jumps over the lazy dog.\nPříliš žluťoučký kůň.\nThe dog sleeps.\n");
  auto expected = python("text.py", {"pieces", "text/a.txt"}).get<std::vector<int64_t>>();
  expected.erase(expected.begin());
  const Words flags = set({"tokenizer.model=pieces.model", "model.args.vocab_size=320"});
  EXPECT_EQ(targets("run", flags), expected);
  write("prompt.txt", "The lazy fox");
  train("out", flags + Words{"-P", "run", "--predict", "prompt.txt"});
  EXPECT_THAT(read("out/prompt.txt"),
              AllOf(::testing::StartsWith("The lazy fox"), ::testing::SizeIs(::testing::Gt(12))));

  // More entries of the model's protobuf, so that its tokens need a cache of 32 bits.
  std::string wide = read("pieces.model");
  for (int number = 100'000; number < 170'000; ++number) {
    wide += "\n\x08\n\x06" + std::to_string(number);
  }
  write("pieces.model", wide);
  EXPECT_THAT(failure(2, "wide", flags), has("the tokenizer has 70", "vocab_size is 320"));
}

}  // namespace
}  // namespace trainer::test
