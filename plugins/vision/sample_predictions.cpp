#include <torch/torch.h>

#include <array>

#include "components.h"
#include "image_grid.h"

namespace vision {
namespace {

using torch::Tensor;

constexpr int64_t kCaptionHeight = 7;

struct SamplePredictionOptions {
  int64_t count = 16;
  static void describe(trainer::Args<SamplePredictionOptions>& args) {
    args.field("count", &SamplePredictionOptions::count,
               "The number of images to show. They come from the first validation batch.")
        .min(1);
  }
};

/// Writes a number in digits of 3 x 5 pixels, from column `left`, in one colour channel.
void write_number(const Tensor& caption, int64_t number, int64_t left, int64_t channel) {
  // Each octal digit is a row.
  constexpr std::array<unsigned, 10> kDigits = {075557, 026227, 071747, 071717, 055711,
                                                074717, 074757, 071111, 075757, 075717};
  auto pixels = caption.accessor<float, 3>();
  for (const char digit : std::to_string(number)) {
    for (unsigned cell = 0; cell < 15 && left + 3 <= caption.size(2); ++cell) {
      pixels[channel][1 + (cell / 3)][left + (cell % 3)] = static_cast<float>(
          (kDigits.at(static_cast<std::size_t>(digit - '0')) >> (14 - cell)) & 1U);
    }
    left += 4;
  }
}

/// Under each image is its class in green, and if the model guessed another, that in red.
class SamplePredictions : public trainer::Metric, public trainer::Subscribes {
 public:
  SamplePredictions(const SamplePredictionOptions& options, const trainer::Context& context)
      : count_(options.count), context_(context) {}

  void subscribe(trainer::Events& events) override {
    events.on(trainer::Event::kValidationStart, [this] { due_ = context_.rank() == 0; });
  }

  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& /*sums*/) override {
    if (!std::exchange(due_, false)) {
      return;
    }
    Tensor images = batch["input"].slice(0, 0, count_).to(torch::kCPU, torch::kFloat);
    TORCH_CHECK(images.dim() == 4 && (images.size(1) == 1 || images.size(1) == 3),
                "the input must be [B, 1 or 3, H, W], and is ", images.sizes());
    images =
        ((images - images.min()) / (images.max() - images.min() + 1e-9)).expand({-1, 3, -1, -1});
    // Captions are drawn small and enlarged, so that they can be read under an image of any size.
    const int64_t zoom = std::max<int64_t>(1, images.size(3) / 32);
    const Tensor captions =
        torch::zeros({images.size(0), 3, kCaptionHeight, (images.size(3) + zoom - 1) / zoom});
    for (int64_t row = 0; row < images.size(0); ++row) {
      const auto target = batch["target"][row].item<int64_t>();
      const auto guess = output["output"][row].argmax().item<int64_t>();
      if (target >= 0) {
        write_number(captions[row], target, 1, /*channel=*/1);
      }
      if (guess != target) {
        write_number(captions[row], guess, captions.size(3) / 2, /*channel=*/0);
      }
    }
    const Tensor enlarged =
        captions.repeat_interleave(zoom, 2).repeat_interleave(zoom, 3).slice(3, 0, images.size(3));
    context_.log_image("predictions", image_grid(torch::cat({images, enlarged}, 2)));
  }

 private:
  int64_t count_;
  trainer::Context context_;
  bool due_ = false;
};

}  // namespace

void add_sample_predictions(trainer::Registry& registry) {
  registry.add<SamplePredictions, SamplePredictionOptions>(
      "SamplePredictions",
      "Shows validation images with their classes and guesses in TensorBoard.");
}

}  // namespace vision
