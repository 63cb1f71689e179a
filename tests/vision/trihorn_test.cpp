#include "tests/support/formula_weights.h"

namespace trainer::test {
namespace {

/// Compares the network and its loss on batch.safetensors, from the weights in checkpoint.pt.
class TriHorn : public WithPython {
 protected:
  static fs::path reference() { return reference_folder().parent_path() / "trihorn"; }

  /// Returns the gradients.
  static TensorMap compare(const std::string& args, const std::string& loss,
                           const fs::path& checkpoint, const TensorMap& expected) {
    write("base.toml", c10::str(R"([train_dataset]
path = "data.Arrays"
dataloader = { batch_size = 8, shuffle = false }
args.arrays = [
  { name = "input", file = "batch.safetensors" }, { name = "target", file = "batch.safetensors" },
  { name = "visible", file = "batch.safetensors" }, { name = "cube", file = "batch.safetensors" }]
[optimizer]
path = "std.SGD"
args = { lr = 0.1, momentum = 0.9 }
[loss_function]
path = "probe.Tap"
args.loss = { path = "vision.hand_loss", args.kind = ")",
                                loss, R"(" }
[model]
path = "vision.TriHorn"
args = )",
                                args));
    train("run", {"-P", checkpoint});
    EXPECT_LT(relative_error(tapped("run").at("output"), expected.at("train.output")), 1e-4);
    EXPECT_NEAR(metrics("run", "train").at(0)["loss"].get<double>() /
                    expected.at("train.loss").item<double>(),
                1, 1e-4);
    train("out", {"-P", checkpoint, "--predict", "batch.safetensors"});
    for (int64_t row = 0; const Json& line : read_lines("out/batch.jsonl")) {
      for (int64_t joint = 0; const Json& point : line.at("output")) {
        EXPECT_TRUE(
            at::tensor(point.get<std::vector<double>>())
                .allclose(expected.at("eval.output")[row][joint++].to(at::kDouble), 1e-4, 1e-4));
      }
      ++row;
    }
    // After one step, SGD's momentum is the gradient.
    TensorMap gradients;
    for (const auto& [name, tensor] :
         weights("run/checkpoints/latest/state/optimizer.safetensors")) {
      if (name.ends_with(".momentum_buffer")) {
        gradients[name.substr(0, name.rfind('.'))] = tensor;
      }
    }
    return gradients;
  }

  static void compare_with_twin(const std::string& loss, int joints, int size, int width) {
    const Json args = {{"joints", joints}, {"size", size}, {"width", width}};
    python("hands.py", {"network", Json{{"loss", loss}, {"args", args}}.dump()});
    const TensorMap expected = weights("expected.safetensors");
    const TensorMap gradients =
        compare(c10::str("{ joints = ", joints, ", size = ", size, ", width = ", width, " }"), loss,
                "checkpoint.pt", expected);
    EXPECT_EQ(gradients.size(), expected.size() - 3);
    std::vector<at::Tensor> ours;
    std::vector<at::Tensor> theirs;
    for (const auto& [name, gradient] : gradients) {
      ours.push_back(gradient.flatten());
      theirs.push_back(expected.at("grad." + name).flatten());
      if (name == "estimator.Betas" || name.ends_with("spread") ||
          name.starts_with("estimator.depth")) {
        EXPECT_LT(relative_error(ours.back(), theirs.back()), 1e-4) << name;
      }
    }
    // The twin computes in doubles. Further down, rounding puts some inputs on a ReLU's other side.
    EXPECT_LT(((at::cat(ours) - at::cat(theirs)).norm() / at::cat(theirs).norm()).item<double>(),
              5e-3);
  }
};

TEST_F(TriHorn, TwinWithTheL1Loss) { compare_with_twin("l1", 21, 64, 16); }
TEST_F(TriHorn, TwinWithTheL2Loss) { compare_with_twin("l2", 5, 96, 16); }
TEST_F(TriHorn, TwinWithHubersLoss) { compare_with_twin("huber", 16, 64, 20); }

TEST_F(TriHorn, Reference) {
  if (!fs::exists(reference())) {
    GTEST_SKIP() << reference() << " is absent";
  }
  const Json facts = Json::parse(read(reference() / "case.json"))["network"];
  TensorMap tensors = first_weights("{ path = 'vision.TriHorn' }");
  EXPECT_EQ(tensors.size(), facts["tensors"]);
  for (auto& [name, tensor] : tensors) {
    const at::Tensor noise = formula_noise(name, tensor.sizes());
    if (name.ends_with("weight") && tensor.dim() > 1) {
      tensor.copy_(noise * std::sqrt(3 / static_cast<double>(tensor[0].numel())));
    } else if (name.ends_with("bias") || name.ends_with("mean")) {
      tensor.copy_(0.1 * noise);
    } else if (tensor.is_floating_point() && !name.ends_with("Xs") && !name.ends_with("Ys")) {
      tensor.copy_((name.ends_with("Betas") ? 0.5 : 1) + (0.25 * noise));
    }
  }
  write_weights("formula.safetensors", tensors);
  const TensorMap expected = weights(reference() / "network.safetensors");
  write_weights("batch.safetensors", {{"input", expected.at("input")},
                                      {"target", expected.at("target")},
                                      {"visible", expected.at("visible")},
                                      {"cube", at::full({2}, 280.0)}});
  const TensorMap gradients = compare("{}", "l1", "formula.safetensors", expected);
  for (const auto& [name, tensor] : expected) {
    if (name.starts_with("grad.")) {
      EXPECT_LT(relative_error(gradients.at(name.substr(5)), tensor), 1e-4) << name;
    } else if (name.starts_with("after.")) {
      EXPECT_LT(relative_error(weights("run").at(name.substr(6)), tensor), 1e-4) << name;
    }
  }
  // These differ by 0.08% between floats and doubles in the original itself.
  for (const auto& [name, norm] : facts["gradient_norms"].items()) {
    EXPECT_NEAR(gradients.at(name).norm().item<double>() / norm.get<double>(), 1, 5e-3) << name;
  }
  int64_t count = 0;
  for (const auto& entry : gradients) {
    count += entry.second.numel();
  }
  EXPECT_EQ(count, facts["trained_parameters"]);
}

}  // namespace
}  // namespace trainer::test
