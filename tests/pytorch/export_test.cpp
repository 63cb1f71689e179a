#include <trainer/session.h>

#include "sdk/host/tensor_bytes.h"
#include "tests/pytorch/fixture.h"
#include "tests/speech/fixture.h"

namespace trainer::test {
namespace {

class ModelExport : public FromPython {
 protected:
  static Outcome export_to(const std::string& file, const std::string& run,
                           const Words& flags = {}) {
    return trainer(Words{"--export", run, "-o", file} + flags, with_python());
  }

  /// Runs the files in Python, and compares with the run's own model. Returns their metadata.
  static Json expect_the_models_outputs(const std::string& run, const Words& files,
                                        const Words& flags = {}, const std::string& model = "") {
    for (const std::string& file : files) {
      const Outcome outcome = export_to(file, run, flags);
      EXPECT_EQ(outcome.status, 0) << outcome;
    }
    Json metadata = python("exported.py", files);
    Session session(
        SessionOptions::from_run(run)
            .set("meta.device=cpu")
            .set("meta.plugin_path=['" + (build_folder() / "tests/probe").string() + "']"));
    for (const std::string& file : files) {
      for (const char* size : {".1", ".7"}) {
        Batch batch;
        for (const auto& [name, tensor] : weights(file + size + ".in")) {
          batch.set(name, tensor);
        }
        const Batch own = session.predict(batch, model);
        TensorMap expected;
        for (const std::string name : metadata[file]["outputs"]) {
          expected[name] = own[name];
        }
        EXPECT_LT(largest_difference(expected, weights(file + size + ".out")), 1e-4)
            << file << size;
      }
    }
    return metadata;
  }

  static void write_images(const fs::path& root) {
    for (const char* file : {"cat/1.png", "cat/2.png", "dog/1.png", "dog/2.png"}) {
      write(root / file, png_of(at::rand({3, 32, 32})));
    }
  }
};

TEST_F(ModelExport, AllFormatsHaveTheOutputsTheClassesAndTheShapes) {
  write_images("pets");
  train("run",
        set({"train_dataset={ path = 'vision.ImageFolder', args = { root = 'pets', size = 16 } }",
             "validation_dataset=false",
             "model={ path = 'vision.CNN', args = { input_shape = [3, 16, 16], num_classes = 2 } "
             "}"}));
  const Json expected = Json::parse(R"({"class_names": ["cat", "dog"], "outputs": ["output"],
      "inputs": [{"name": "input", "dtype": "float32", "shape": ["batch", 3, 16, 16]}]})");
  const Json found = expect_the_models_outputs("run", {"a.onnx", "a.pt2", "a.torchscript"});
  ASSERT_EQ(found.size(), 3);
  for (const Json& metadata : found) {
    EXPECT_EQ(nlohmann::json(metadata), nlohmann::json(expected));
  }
  EXPECT_THAT(export_to("a.onnx", "run").err, has("already exists"));
}

TEST_F(ModelExport, TakesImportedModels) {
  python("modules.py", {"remembers", "scripted", "by_value"});
  train("remembers", model("remembers"));
  expect_the_models_outputs("remembers", {"a.onnx", "a.torchscript"});
  train("scripted", model("scripted"));
  expect_the_models_outputs("scripted", {"b.torchscript"});
  train("by_value", model("by_value"));
  EXPECT_THAT(export_to("c.torchscript", "by_value").err,
              has("reads a value that depends on its input"));
}

TEST_F(ModelExport, FreesSizesThatCppHasReadOrSaysWhyNot) {
  const auto train_with = [](const std::string& habit) {
    train(habit, set({"model={ path = 'probe.Sized', args.habit = '" + habit + "' }",
                      "trainer.train.max_steps=1"}));
  };
  train_with("reshapes");
  expect_the_models_outputs("reshapes", {"a.torchscript"});
  for (const auto& [habit, reason] :
       {std::pair{"loops", "runs other operations for the sizes [3] than for [2]"},
        {"divides", "gives aten::div a number that changes"},
        {"branches", "reads a value that depends on its input"},
        {"halves", "for a batch of 7 samples, the file's \"output\" differs"},
        {"peeks", "differs from the model's by up to 1"}}) {
    train_with(habit);
    const Outcome outcome = export_to("out/model.torchscript", habit);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, has("probe.Sized cannot be exported", reason));
    EXPECT_TRUE(!fs::exists("out") || fs::is_empty("out")) << habit;
  }
}

TEST_F(ModelExport, ChecksAFreeLengthBeyondThatOfTheData) {
  train("run",
        set({"model.path=probe.Window", "validation_dataset=false",
             "train_dataset={ path = 'std.RandomData', args = { shape = [12], size = 8 } }"}));
  EXPECT_THAT(export_to("a.torchscript", "run", {"--free-dims", "1"}).err,
              has("with the free sizes 49", "differs"));
  EXPECT_THAT(export_to("a.torchscript", "run", {"--free-dims", "2"}).err,
              has("--free-dims 2", "[8, 12]"));
  EXPECT_THAT(export_to("a.torchscript", "run").out, has("[\"batch\",12]"));
}

TEST_F(ModelExport, PicksOneOfSeveralModelsAndTakesAConfigWithWeights) {
  train("gan", gan());
  EXPECT_THAT(export_to("a.torchscript", "gan").err,
              has("choose one with --model: generator, critic"));
  EXPECT_THAT(export_to("a.pt", "gan", {"--model", "other"}).err, has("it has: generator, critic"));
  ASSERT_EQ(export_to("critic.pt", "gan", {"--model", "critic"}).status, 0);
  TensorMap critic;
  for (const auto& [name, tensor] : weights("critic.pt")) {
    critic["critic." + name] = tensor;
  }
  EXPECT_EQ(critic.size() * 2, weights("gan").size());
  for (const auto& [name, tensor] : critic) {
    EXPECT_TRUE(tensor.equal(weights("gan").at(name))) << name;
  }

  train("run");
  ASSERT_EQ(export_to("w.safetensors", "run").status, 0);
  EXPECT_THAT(export_to("b.torchscript", "w.safetensors").err, has("is not part of a run", "-C"));
  for (const char* file : {"b.torchscript", "b.pt"}) {
    const Outcome outcome =
        trainer({"-C", "base.toml", "-P", "w.safetensors", "--export", "-o", file});
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  EXPECT_EQ(largest_difference(weights("b.pt"), weights("run")), 0);
}

TEST_F(ModelExport, SaysWhatToInstall) {
  train("run");
  EXPECT_THAT(trainer({"--export", "run", "-o", "a.onnx"}, {"TRAINER_PYTHON=absent"}).err,
              has("absent cannot be run", "pip install torch onnx onnxscript onnxruntime",
                  "TRAINER_PYTHON"));
  write("bare", "#!/bin/sh\nexec \"$REAL\" -S \"$@\"\n");
  fs::permissions("bare", fs::perms::owner_all);
  EXPECT_THAT(trainer({"--export", "run", "-o", "a.pt2"},
                      {"TRAINER_PYTHON=./bare", "REAL=" + interpreter()})
                  .err,
              has("-m pip install torch\n"));
  EXPECT_FALSE(fs::exists("a.pt2"));
}

Words recipe_names() {
  Words names;
  for (const auto& entry : fs::directory_iterator(source_folder() / "configs/train")) {
    names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class Recipe : public ModelExport, public ::testing::WithParamInterface<std::string> {
 protected:
  static void write_synthetic_data() {
    script(R"(python -B "$SOURCE/tools/gpu_check/synthetic.py" data 16)",
           with_python() + Words{"SOURCE=" + source_folder().string()});
  }
};

/// Each recipe has its own model at its own size. Those for the user's data get a few samples.
TEST_P(Recipe, GivesItsOutputsInOnnxRuntime) {
  const std::string& name = GetParam();
  Words keys = {
      "trainer.train.max_steps=1", "trainer.train.accumulation_steps=1", "meta.use_amp=false",
      "train_dataset.dataloader={ inherit = false, batch_size = 2 }", "validation_dataset=false"};
  Words flags;
  if (name == "resnet18_finetune") {
    write_images("train");
  } else if (name.ends_with("cifar10")) {
    keys.emplace_back(
        "train_dataset={ inherit = false, path = 'std.RandomData', args.shape = [3, 32, 32] }");
  } else if (name == "unet") {
    for (const std::string file : {"a.png", "b.png"}) {
      write("train/images/" + file, png_of(at::rand({3, 16, 16})));
      write("train/masks/" + file, png_of(at::rand({1, 16, 16}).round()));
    }
  } else if (name == "gpt2_finetune") {
    write("train.bin", host::bytes_of(at::randint(50000, {1000}).to(at::kUInt16)));
    keys.emplace_back("train_dataset.args.context=32");
  } else if (name == "fashion_mnist_distill") {
    keys.emplace_back("models.teacher.weights=false");
  } else if (name == "nersc_mnist" || name.starts_with("trihorn")) {
    write_synthetic_data();
  } else if (name.starts_with("nersc")) {
    python("nersc.py", {"data"});
  } else if (name == "smollm2_lora") {
    write_synthetic_data();
    keys = keys + Words{"tokenizer.model=$CHATS", "model.args.model.args.model=$CHATS",
                        "train_dataset.args.context=64"};
  } else if (name.starts_with("full") || name.starts_with("fast_full")) {
    write_audio("clean/a.wav", voice(1));
    write_audio("clean/b.wav", voice(1, 1));
    write_audio("noise/a.wav", hiss(1));
    keys.emplace_back(
        "train_dataset.args={ inherit = false, clean_dataset = 'clean', noise_dataset = 'noise', "
        "sub_sample_length = 0.3 }");
    keys.emplace_back("trainer.visualization.metrics=['SI_SDR']");
  }
  if (name.starts_with("gpt")) {
    flags = {"--free-dims", "1"};
  }
  const Outcome outcome = trainer(
      Words{"-C", name, "-o", "run"} + set(keys),
      {"IMAGES=.", "MASKS=.", "TOKENS=.", "CHATS=data/llama", "HEP_IMAGES=.", "RPV_IMAGES=rpv.npz",
       "MNIST=data/fashion-mnist", "NYU=data/nyu", "ICVL=data/icvl", "MSRA=data/hands-demo"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const std::map<std::string, Words> several = {{"dcgan", {"generator", "discriminator"}},
                                                {"nersc_rpv_gan", {"generator", "discriminator"}},
                                                {"fashion_mnist_distill", {"student"}}};
  for (const std::string& model : several.contains(name) ? several.at(name) : Words{"model"}) {
    expect_the_models_outputs("run", {model + ".onnx"}, flags + Words{"--model", model}, model);
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Recipe, ::testing::ValuesIn(recipe_names()),
                         [](const auto& name) { return name.param; });

}  // namespace
}  // namespace trainer::test
