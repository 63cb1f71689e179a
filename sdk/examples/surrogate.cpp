// A simulation that trains its own surrogate while it runs: surrogate RUN_FOLDER STEPS
//
// The solver advances Burgers' equation on a ring in many small time steps, and a small network
// learns to make the same jump at once. Start it alone, or with mpirun, srun or torchrun, so that
// each rank simulates rings of its own. Started again, it goes on from its checkpoint.

#include <torch/torch.h>
#include <trainer/plugin.h>
#include <trainer/session.h>

#include <iostream>
#include <numbers>

namespace {

constexpr const char* kConfig = R"(
[model]
path = "burgers.Surrogate"

[loss_function]
path = "std.mse_loss"

[optimizer]
lr = 0.003

[trainer.train]
save_checkpoint_steps = 100
)";

class Surrogate : public trainer::Model {
 public:
  Surrogate() {
    layers_->push_back(convolution(1, 16));
    layers_->push_back(torch::nn::GELU());
    layers_->push_back(convolution(16, 1));
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    return {{"output", batch["input"] + layers_->forward(batch["input"])}};
  }

 private:
  static torch::nn::Conv1d convolution(int64_t inputs, int64_t outputs) {
    return std::make_shared<torch::nn::Conv1dImpl>(
        torch::nn::Conv1dOptions(inputs, outputs, 7).padding(3).padding_mode(torch::kCircular));
  }

  torch::nn::Sequential layers_ = register_module("layers", torch::nn::Sequential());
};

/// 16 rings of 64 cells, each with a wave of its own.
torch::Tensor first_velocities(uint64_t seed) {
  const torch::Tensor waves = torch::rand({3, 16, 1, 1}, trainer::Random{seed}.generator());
  const torch::Tensor angles = torch::arange(64) * (2 * std::numbers::pi / 64);
  return waves[0] * torch::sin((angles * (1 + (3 * waves[1]).floor())) + (7 * waves[2]));
}

torch::Tensor solve(torch::Tensor velocity) {
  for (int step = 0; step < 20; ++step) {
    const torch::Tensor left = velocity.roll(1, -1);
    const torch::Tensor right = velocity.roll(-1, -1);
    velocity =
        velocity + 0.1 * (0.3 * (left - 2 * velocity + right) - velocity * (right - left) / 2);
  }
  return velocity;
}

void add_surrogate(trainer::Registry& registry) {
  registry.add<Surrogate>("Surrogate", "Jumps over twenty steps of the solver.");
}

void simulate(const std::filesystem::path& folder, int64_t steps) {
  trainer::Session session(trainer::SessionOptions::from_text(kConfig)
                               .add_components("burgers", add_surrogate)
                               .run_folder(folder)
                               .resume_if_exists()
                               .join_job());
  // Each simulation lasts four jumps, and its seed comes from the step, so that a resume repeats
  // it.
  while (session.steps() < steps) {
    const int64_t simulation = (session.steps() / 4 * session.world_size()) + session.rank();
    torch::Tensor velocity = first_velocities(static_cast<uint64_t>(simulation));
    for (int64_t jump = 0; jump < 4 && session.steps() < steps; ++jump) {
      const torch::Tensor next = solve(velocity);
      if (jump == session.steps() % 4) {
        session.step({{"input", velocity}, {"target", next}});
      }
      velocity = next;
    }
  }
  session.finish();
  if (session.rank() > 0) {
    return;
  }

  // Another program could do this part, long after the training.
  trainer::Session trained(
      trainer::SessionOptions::from_run(folder).add_components("burgers", add_surrogate));
  const torch::Tensor unseen = first_velocities(UINT32_MAX);
  const torch::Tensor guess = trained.predict({{"input", unseen}})["output"].cpu();
  const torch::Tensor truth = solve(unseen);
  std::cout << "error, as a share of the change: "
            << ((guess - truth).norm() / (unseen - truth).norm()).item<double>() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    simulate(argc > 1 ? argv[1] : "runs/surrogate", argc > 2 ? std::stoll(argv[2]) : 600);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
