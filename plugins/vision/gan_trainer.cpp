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
        discriminator_optimizer_(context.optimizer("discriminator")) {}

  void subscribe(trainer::Events& events) override {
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
      const Tensor real = torch::softplus(-judge(batch["input"])).mean();
      const Tensor fake = torch::softplus(judge(generate(batch).detach())).mean();
      return LossValue{.mean = real + fake, .terms = {{"real", real}, {"fake", fake}}};
    });
    step.optimize(generator_optimizer_,
                  [&](const Batch& batch) { return fooling_loss(generate(batch)); });
  }

  /// A GAN's losses say little about its progress, so this adds "distance": the sliced Wasserstein
  /// distance between the batch and as many generated images, along fixed directions.
  void eval_step(trainer::EvalStep& step) override {
    constexpr int64_t kDirections = 128;
    const Tensor& real = step.batch()["input"];
    const Tensor fake = generate(step.batch());
    step.add_loss(fooling_loss(fake));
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
  LossValue fooling_loss(const Tensor& fake) const {
    return {.mean = torch::softplus(-judge(fake)).mean()};
  }

  void log_grid() const {
    const torch::NoGradGuard no_grad;
    const Tensor noise = torch::randn({options_.grid_images, options_.latent},
                                      trainer::Random{context_.seed()}.generator());
    generator_->eval();
    const Tensor images = generator_({{"input", noise.to(context_.device())}})["output"];
    generator_->train();
    context_.log_image("samples", image_grid((images + 1) / 2));
  }

  GanOptions options_;
  trainer::Context context_;
  trainer::ModelRef generator_;
  trainer::ModelRef discriminator_;
  trainer::OptimizerRef generator_optimizer_;
  trainer::OptimizerRef discriminator_optimizer_;
};

}  // namespace

void add_gan_trainer(trainer::Registry& registry) {
  registry.add<Gan, GanOptions>(
      "GAN", "A generator against a discriminator, each with its optimizer; logs sample grids.");
}

}  // namespace vision
