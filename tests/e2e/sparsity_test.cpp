#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Sparsity = EndToEnd;

TEST_F(Sparsity, PrunesThePreloadedWeightsAndHoldsItsMasksThroughAResume) {
  train("dense", set({"model.args.init=random", "trainer.train.epochs=3"}));
  const Words flags =
      Words{"-W", "2"} + set({"callbacks.sparse.path=std.Sparsity", "trainer.train.epochs=3",
                              "optimizer={ path = 'std.AdamW', args.lr = 0.1 }"});
  train("whole", flags + Words{"-P", "dense"});
  const TensorMap dense = weights("dense");
  const TensorMap sparse = weights("whole");
  const TensorMap moments = weights("whole/checkpoints/latest/state/optimizer.safetensors");
  for (const std::string name : {"first.weight", "last.weight"}) {
    const at::Tensor before = dense.at(name).view({-1, 4});
    const at::Tensor kept =
        at::zeros_like(before, at::kBool).scatter_(1, std::get<1>(before.abs().topk(2)), 1);
    EXPECT_TRUE(sparse.at(name).view({-1, 4}).ne(0).equal(kept)) << name;
    EXPECT_FALSE(sparse.at(name).view({-1, 4}).equal(before * kept));
    EXPECT_FALSE(
        moments.at(name + ".exp_avg").view({-1, 4}).masked_select(~kept).any().item<bool>());
  }
  failure(1, "broken", flags + Words{"-P", "dense"} + fault("step = 8, action = 'kill'"));
  train("broken", flags + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("broken"), sparse), 0);
}

TEST_F(Sparsity, PrunesAFrozenLayerToo) {
  train("run", fault("action = 'freeze', at = 'construction'") +
                   set({"callbacks.sparse.path=std.Sparsity"}));
  EXPECT_EQ(weights("run").at("first.weight").count_nonzero().item<int>(), 16);
}

TEST_F(Sparsity, FollowsEachLayersInputsAndLeavesWhatItCannotPrune) {
  const Words network =
      set({"validation_dataset=false",
           "train_dataset={ path = 'std.RandomData', args = { size = 8, shape = [3, 8, 8] } }",
           "model={ path = 'vision.CNN', args = { input_shape = [3, 8, 8], channels = [8, 4] } }"});
  EXPECT_THAT(
      train("run",
            network +
                set({"callbacks.sparse={ path = 'std.Sparsity', args.exclude = 'classifier.*' }"}))
          .out,
      has("features.0.weight stays dense"));
  const TensorMap all = weights("run");
  EXPECT_TRUE(
      all.at("features.4.weight").ne(0).unflatten(1, {2, 4}).sum(2).eq(2).all().item<bool>());
  EXPECT_TRUE(all.at("classifier.0.weight").all().item<bool>());
  EXPECT_THAT(
      failure(2, "none", set({"callbacks.sparse={ path = 'std.Sparsity', args.exclude = '*' }"})),
      has("no linear or convolution layer"));
}

}  // namespace
}  // namespace trainer::test
