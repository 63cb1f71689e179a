// A policy gradient (REINFORCE) that learns to balance a pole on a cart.
//
// The program plays episodes with `predict`, and then hands them to `step` as one batch. The model
// is a bundled one, and the loss is the program's own.

#include <torch/torch.h>
#include <trainer/plugin.h>
#include <trainer/session.h>

#include <iostream>

namespace {

constexpr int64_t kCarts = 32;
constexpr int64_t kLongestEpisode = 200;

constexpr const char* kConfig = R"(
[model]
path = "vision.MLP"
args = { in_features = 4, hidden = [32], num_classes = 2 }

[loss_function]
path = "control.PolicyGradient"

[optimizer]
lr = 0.02

[trainer.train]
max_steps = 40
)";

class PolicyGradient : public trainer::Loss {
 public:
  trainer::LossValue compute(const trainer::Batch& output, const trainer::Batch& batch) override {
    const torch::Tensor chosen =
        output["output"].log_softmax(1).gather(1, batch["action"].unsqueeze(1));
    return {.mean = -(chosen.squeeze(1) * batch["advantage"]).mean()};
  }
};

/// The equations of Barto, Sutton and Anderson (1983), without friction. Each row of `state` is a
/// cart's position and speed, and its pole's angle and angular speed.
torch::Tensor advance(const torch::Tensor& state, const torch::Tensor& action) {
  constexpr double kMass = 1.1;
  constexpr double kPoleMass = 0.1;
  constexpr double kHalfLength = 0.5;
  const torch::Tensor angle = state.select(1, 2);
  const torch::Tensor spin = state.select(1, 3);
  const torch::Tensor push =
      (20 * action - 10 + kPoleMass * kHalfLength * spin.square() * angle.sin()) / kMass;
  const torch::Tensor turning =
      (9.8 * angle.sin() - angle.cos() * push) /
      (kHalfLength * (4.0 / 3 - kPoleMass * angle.cos().square() / kMass));
  const torch::Tensor moving = push - kPoleMass * kHalfLength * turning * angle.cos() / kMass;
  return state + 0.02 * torch::stack({state.select(1, 1), moving, spin, turning}, 1);
}

/// One episode for each cart, as one sample for each moment at which its pole was still up.
trainer::Batch play(trainer::Session& session) {
  std::vector<torch::Tensor> states;
  std::vector<torch::Tensor> actions;
  std::vector<torch::Tensor> upright;
  torch::Tensor state = 0.1 * torch::rand({kCarts, 4}) - 0.05;
  torch::Tensor is_up = torch::ones({kCarts}, torch::kBool);
  while (std::ssize(states) < kLongestEpisode && is_up.any().item<bool>()) {
    const torch::Tensor scores = session.predict({{"input", state}})["output"].cpu();
    states.push_back(state);
    actions.push_back(scores.softmax(1).multinomial(1).squeeze(1));
    upright.push_back(is_up);
    state = torch::where(is_up.unsqueeze(1), advance(state, actions.back()), state);
    is_up = is_up & (state.select(1, 0).abs() < 2.4) & (state.select(1, 2).abs() < 0.21);
  }
  // An action's return is the number of moments that the pole stays up after it, discounted.
  const torch::Tensor counted = torch::stack(upright);
  const torch::Tensor returns =
      (1 - torch::pow(0.97, counted.flip(0).cumsum(0).flip(0))).index({counted});
  return {{"input", torch::stack(states).index({counted})},
          {"action", torch::stack(actions).index({counted})},
          {"advantage", (returns - returns.mean()) / returns.std()}};
}

void learn() {
  torch::manual_seed(0);
  trainer::Session session(trainer::SessionOptions::from_text(kConfig).add_components(
      "control", [](trainer::Registry& registry) {
        registry.add<PolicyGradient>("PolicyGradient",
                                     "Makes actions with a high return likelier.");
      }));
  while (!session.should_stop()) {
    const trainer::Batch episodes = play(session);
    session.step(episodes);
    std::cout << "update " << session.steps()
              << ": moments upright: " << episodes["action"].size(0) / kCarts << '\n';
  }
}

}  // namespace

int main() {
  try {
    learn();
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
