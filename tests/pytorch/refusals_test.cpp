#include "tests/pytorch/fixture.h"

namespace trainer::test {
namespace {

class ImportRefusals : public FromPython {
 protected:
  /// The error of a run that must end before its first step.
  static std::string refusal(const Words& flags) {
    fs::remove_all("run");
    std::string error = failure(2, "run", flags);
    EXPECT_FALSE(fs::exists("run/checkpoints/latest"));
    return error;
  }
};

TEST_F(ImportRefusals, NameTheModuleAndTheRemedy) {
  python("modules.py", {"custom", "future_operator", "newer_major", "reads", "python_call",
                        "pickled", "script_reads", "state_dict", "net", "other"});
  EXPECT_THAT(refusal(model("custom")), has("the module middle (Does) calls acme.double.default",
                                            "run_decompositions", "modules.py\", line"));
  EXPECT_THAT(refusal(model("future_operator")),
              has("the module first (Linear)", "export the model with torch 2."));
  EXPECT_THAT(refusal(model("newer_major")), has("schema 9.", "torch.export.export("));
  EXPECT_THAT(refusal(model("reads")), has("aten.from_file.default, which may open a file"));
  EXPECT_THAT(refusal(model("script_reads")), has("from_file", "opens a file"));
  EXPECT_THAT(refusal(model("python_call")), has("os.system, which is a Python function"));
  EXPECT_THAT(refusal(model("pickled")), has("last.bias is stored as a pickle"));
  EXPECT_THAT(refusal(model("state_dict")), has("from torch.save", "trainer_cpp.export(", "-P"));
  EXPECT_THAT(refusal({"-P", "net.pt2"}), has("a program from torch.export", "pytorch.Model"));
  EXPECT_THAT(refusal(model("net", ", eval_file = 'other.pt2'")),
              has("other.pt2", "not the same model"));
  EXPECT_THAT(refusal(model("net", ", inputs = ['input', 'target']")), has("Python calls [\"x\"]"));
  EXPECT_THAT(refusal(model("net", ", inputs = ['image']")),
              has("\"image\"", "\"input\", \"target\""));
  EXPECT_THAT(refusal(model("net", ", inputs = ['target']")),
              has("torch.int64", "torch.float32 of 2 dim"));
  EXPECT_THAT(refusal(model("net", ", outputs = ['output', 'more']")), has("returns 1 tensors"));

  std::string bytes = read("net.pt2");
  write("cut.pt2", bytes.substr(0, bytes.size() / 2));
  EXPECT_THAT(refusal(model("cut")), has("cut.pt2: it is truncated or damaged"));
  write("empty.pt2", "");
  EXPECT_THAT(refusal(model("empty")), has("neither a .pt2 file nor TorchScript"));
  // Python's zip library, which has rewritten the other files, is not what wrote this one.
  bytes[bytes.find("PK\x07\x08") - 1] ^= 1;
  write("flipped.pt2", bytes);
  EXPECT_THAT(refusal(model("flipped")), has("does not match its checksum"));
}

TEST_F(ImportRefusals, FindSizesThatTheFileCannotTake) {
  python("modules.py", {"fixed", "limited", "by_size", "net"});
  EXPECT_THAT(refusal(model("net") + set({"train_dataset.args.size=25"})),
              has("BatchNorm needs at least two"));
  const Words whole =
      set({"validation_dataset.args.size=16", "validation_dataset.dataloader.batch_size=8"});
  train("whole batches", model("fixed") + whole);
  EXPECT_THAT(refusal(model("fixed") + whole + set({"train_dataset.args.size=27"})),
              has("of shape [3, 4]", "dimension 0 fixed at 8",
                  "dynamic_shapes={\"x\": {0: torch.export.Dim.DYNAMIC}}",
                  "3 samples, which training will have"));
  EXPECT_THAT(refusal(model("fixed") + whole + set({"validation_dataset.args.size=18"})),
              has("2 samples, which validation will have"));
  EXPECT_THAT(refusal(model("limited") + set({"train_dataset.dataloader.global_batch_size=12"})),
              has("dimension 0 at most 9"));
  EXPECT_THAT(refusal(model("by_size")), has("the export assumed", "% 3", "x.size(0) is 4"));
}

TEST_F(ImportRefusals, WarnWhereTheResultMayNotBePythons) {
  const Json said = python(
      "modules.py", {"net", "evaluating", "noisy", "assigns", "newer_minor", "refused_by_export",
                     "own_backward", "counter", "script_counts", "decomposed"});
  EXPECT_EQ(train("net", model("net")).err, "");
  EXPECT_THAT(train("a", model("evaluating")).err,
              has("saved in evaluation mode", "model.train()"));
  EXPECT_THAT(train("b", model("net", ", eval_file = 'net.pt2'")).err,
              has("seems to be in training mode"));
  EXPECT_EQ(weights("b").at("norm.num_batches_tracked").item<int>(), 3);
  EXPECT_EQ(largest_difference(weights("net"), weights("b")), 0);
  EXPECT_THAT(train("c", model("noisy")).err,
              has("the module middle (Does) draws random numbers", "eval_file"));
  EXPECT_THAT(train("d", model("assigns")).err, has("its buffer middle.memory", "copy_"));
  EXPECT_THAT(train("e", model("newer_minor")).err, has("schema 8.99"));
  EXPECT_THAT(said["refused_by_export"][0].get<std::string>(), has("middle.memory", "copy_"));
  EXPECT_THAT(said["own_backward"].get<std::string>(),
              has("another gradient for first.weight", "autograd.Function"));
  EXPECT_THAT(said["counter"].get<std::string>(), has("changes its attribute middle.calls"));
  EXPECT_THAT(train("f", model("script_counts")).err, has("changes its attribute calls"));
  EXPECT_THAT(train("g", model("decomposed")).err, has("run_decompositions()", "detach()"));
  EXPECT_EQ(said["refused_by_export"][1], true);
  EXPECT_EQ(said["refused_by_export"][2], false);
  EXPECT_FALSE(fs::exists("refused_by_export.pt2"));
}

}  // namespace
}  // namespace trainer::test
