#include <torch/torch.h>

#include "components.h"
#include "image_grid.h"

namespace vision {
namespace {

using torch::Tensor;
using trainer::Batch;
using trainer::LossValue;

struct GanOptions {
  int64_t latent = 100;
  int64_t grid_images = 64;
  int64_t grid_steps = 100;
  std::vector<double> grid_range = {-1, 1};
  double label_flip_rate = 0;

  static void describe(trainer::Args<GanOptions>& args) {
    args.field("latent", &GanOptions::latent,
               "The length of the noise vector that the generator starts from.")
        .min(1);
    args.field("grid_images", &GanOptions::grid_images,
               "The number of generated images in TensorBoard's grid. They always come from the "
               "same noise.")
        .min(1);
    args.field("grid_steps", &GanOptions::grid_steps,
               "The number of steps between two grids of images. The last step logs one too.")
        .min(1);
    args.field("grid_range", &GanOptions::grid_range,
               "The generated values that are black and white in TensorBoard's grid.")
        .size(2);
    args.field(
            "label_flip_rate", &GanOptions::label_flip_rate,
            "The share of steps in which the labels real and fake are swapped, for both networks.")
        .min(0)
        .max(1);
  }
};

/// The non-saturating game between [models.generator] and [models.discriminator].
class Gan : public trainer::Trainer, public trainer::Subscribes {
 public:
  Gan(const GanOptions& options, const trainer::Context& context)
      : options_(options),
        context_(context),
        generator_(context.model("generator")),
        discriminator_(context.model("discriminator")),
        generator_optimizer_(context.optimizer("generator")),
        discriminator_optimizer_(context.optimizer("discriminator")),
        label_sign_(torch::ones({}, torch::device(context.device()))) {
    TORCH_CHECK(options.grid_range[0] < options.grid_range[1],
                "grid_range must have its lower end first");
  }

  void subscribe(trainer::Events& events) override {
    // Not in train_step, where asking for the progress would rule out a CUDA graph.
    events.on(trainer::Event::kStepStart, [this] {
      // All ranks draw alike.
      trainer::Random random{context_.seed(), static_cast<uint64_t>(context_.progress().step())};
      label_sign_.fill_(random.chance(options_.label_flip_rate) ? -1 : 1);
    });
    events.on(trainer::Event::kStepEnd, [this] {
      const trainer::Progress progress = context_.progress();
      if (context_.rank() == 0 && (progress.step() % options_.grid_steps == 0 ||
                                   progress.step() == progress.total_steps())) {
        log_grid();
      }
    });
  }

  void train_step(trainer::TrainStep& step) override {
    step.optimize(discriminator_optimizer_, [&](const Batch& batch) {
      const Tensor on_real = judge(batch["input"]);
      const Tensor on_fake = judge(generate(batch).detach());
      const Tensor real = loss_as_real(label_sign_ * on_real);
      const Tensor fake = loss_as_real(-label_sign_ * on_fake);
      return LossValue{.mean = real + fake,
                       .terms = {{"real", real},
                                 {"fake", fake},
                                 {"p_real", on_real.detach().sigmoid().mean()},
                                 {"p_fake", on_fake.detach().sigmoid().mean()}}};
    });
    step.optimize(generator_optimizer_, [&](const Batch& batch) {
      return LossValue{.mean = loss_as_real(label_sign_ * judge(generate(batch)))};
    });
  }

  /// A GAN's losses say little about its progress, so this adds "distance": the sliced Wasserstein
  /// distance between the batch and as many generated images, along fixed directions.
  void eval_step(trainer::EvalStep& step) override {
    constexpr int64_t kDirections = 128;
    const Tensor& real = step.batch()["input"];
    const Tensor fake = generate(step.batch());
    step.add_loss({.mean = loss_as_real(judge(fake))});
    step.score({{"output", fake}});
    const Tensor directions =
        torch::randn({real[0].numel(), kDirections}, trainer::Random{0}.generator(), torch::kDouble)
            .to(real.device());
    const auto shadows = [&](const Tensor& images) {
      return images.flatten(1).to(torch::kDouble).mm(directions / directions.norm(2, 0)).msort();
    };
    step.sums().add("distance", (shadows(real) - shadows(fake)).abs().mean(1).sum(),
                    static_cast<double>(real.size(0)));
  }

 private:
  Tensor generate(const Batch& like) const {
    return generator_({{"input", torch::randn({like["input"].size(0), options_.latent},
                                              torch::device(context_.device()))}})["output"];
  }
  Tensor judge(const Tensor& images) const {
    return discriminator_({{"input", images}})["output"].to(torch::kFloat);
  }
  static Tensor loss_as_real(const Tensor& logits) { return torch::softplus(-logits).mean(); }

  void log_grid() const {
    const torch::NoGradGuard no_grad;
    const Tensor noise = torch::randn({options_.grid_images, options_.latent},
                                      trainer::Random{context_.seed()}.generator());
    generator_->eval();
    const Tensor images = generator_({{"input", noise.to(context_.device())}})["output"];
    generator_->train();
    const double black = options_.grid_range[0];
    context_.log_image("samples", image_grid((images - black) / (options_.grid_range[1] - black)));
  }

  GanOptions options_;
  trainer::Context context_;
  trainer::ModelRef generator_;
  trainer::ModelRef discriminator_;
  trainer::OptimizerRef generator_optimizer_;
  trainer::OptimizerRef discriminator_optimizer_;
  /// -1 in a step with swapped labels. It is a tensor, so that a CUDA graph reads each step's
  /// value.
  Tensor label_sign_;
};

}  // namespace

void add_gan_trainer(trainer::Registry& registry) {
  registry.add<Gan, GanOptions>(
      "GAN", "A generator against a discriminator, each with its optimizer; logs sample grids.");
}

}  // namespace vision
