#include "tests/support/formula_weights.h"

namespace trainer::test {
namespace {

using Nersc = WithPython;

TEST_F(Nersc, ModelsTakeItsCheckpoints) {
  for (const auto& [name, model, count] :
       {std::tuple{"cnn", "{ path = 'vision.PlainCNN' }", 26698},
        {"hep", "{ path = 'vision.HEPCNN' }", 547841},
        {"generator",
         "{ path = 'vision.Generator', args = { variant = 'nersc', channels = 1, width = 16, "
         "latent = 64, threshold = 0.4 } }",
         303840}}) {
    python("nersc.py", {"model", name});
    Session session(SessionOptions::from_text(
        c10::str("meta = { device = 'cpu', preloaded_model_path = '", name, ".pt' }\n",
                 "loss_function.name = 'mse_loss'\ntrainer.train.max_steps = 1\nmodel = ", model)));
    const TensorMap expected = weights(c10::str(name, ".safetensors"));
    EXPECT_LT(relative_error(session.predict({{"input", expected.at("input")}})["output"],
                             expected.at("output")),
              1e-4)
        << name;
    int64_t parameters = 0;
    for (const at::Tensor& parameter : session.model().parameters()) {
      parameters += parameter.numel();
    }
    EXPECT_EQ(parameters, count) << name;
  }
  const TensorMap resnet = first_weights(
      "{ path = 'vision.ResNet', args = { depth = 50, width = 4, names = 'nersc' } }");
  EXPECT_TRUE(resnet.contains("layer1.0.shortcut.1.running_var") && resnet.contains("linear.bias"));
}

TEST_F(Nersc, ArraysGiveTheirFirstRowsInAnotherShape) {
  write_weights("all.safetensors", {{"x", at::arange(60.0).view({10, 6})}});
  const auto with = [](const std::string& shape) {
    return set(
        {"train_dataset={ path = 'data.Arrays', args.limit = 7, args.arrays = [{ name = "
         "'input', file = 'all.safetensors', shape = " +
             shape + " }] }",
         "validation_dataset=false", "model.path=probe.Relay", "loss_function.path=std.model_loss",
         "callbacks.dump.path=probe.Dump"});
  };
  train("run", with("[1, 2, 3]"));
  EXPECT_TRUE(weights("run/train.pt").at("input").equal(at::arange(42.0).view({7, 1, 2, 3})));
  EXPECT_THAT(failure(2, "wrong", with("[2, 2]")), has("shape [6], which cannot become [2, 2]"));
}

TEST_F(Nersc, FlippedLabelsSwapWhatTheDiscriminatorLearns) {
  python("nersc.py", {"data"});
  const auto last_line = [](const std::string& rate) {
    const Outcome outcome = trainer(
        Words{"-C", recipe("nersc_rpv_gan"), "-o", rate} +
            set({"trainer.args.label_flip_rate=" + rate, "train_dataset.dataloader.batch_size=8",
                 "trainer.train={ max_steps = 20, log_interval = 5 }"}),
        {"RPV_IMAGES=rpv.npz"});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return metrics(rate, "train").back();
  };
  const Json plain = last_line("0");
  const Json flipped = last_line("1");
  EXPECT_GT(plain.at("loss/discriminator/p_real"), 0.6);
  EXPECT_LT(plain.at("loss/discriminator/p_fake"), 0.4);
  EXPECT_LT(flipped.at("loss/discriminator/p_real"), 0.4);
  EXPECT_GT(flipped.at("loss/discriminator/p_fake"), 0.6);
}

}  // namespace
}  // namespace trainer::test
