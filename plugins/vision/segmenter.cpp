#include <png.h>
#include <torch/torch.h>

#include "components.h"
#include "image_file.h"
#include "one_model_trainer.h"

namespace vision {
namespace {

/// Each pixel's best class, from [classes, h, w] scores that are stretched to `size`. They are
/// stretched one class at a time, since a photo with many classes would take gigabytes.
torch::Tensor best_classes(const torch::Tensor& scores, c10::IntArrayRef size) {
  torch::Tensor classes = torch::zeros(size, torch::kInt);
  torch::Tensor best = torch::full(size, -INFINITY);
  for (int64_t number = 0; number < scores.size(0); ++number) {
    const torch::Tensor own =
        at::upsample_bilinear2d(scores[number].unsqueeze(0).unsqueeze(0), size,
                                /*align_corners=*/false)
            .view(size);
    classes.masked_fill_(own > best, number);
    best.clamp_min_(own);
  }
  return classes;
}

/// PASCAL VOC's colours: a class's bits are dealt out to red, green and blue, from their highest.
std::vector<png_byte> palette_for(std::size_t count) {
  std::vector<png_byte> palette(3 * count);
  for (std::size_t number = 0; number < count; ++number) {
    for (std::size_t bit = 0; (number >> bit) != 0; ++bit) {
      palette[(3 * number) + (bit % 3)] |=
          static_cast<png_byte>(((number >> bit) & 1U) << (7 - (bit / 3)));
    }
  }
  return palette;
}

void write_mask(const fs::path& file, const torch::Tensor& classes, int64_t count) {
  TORCH_CHECK(count <= 65536, "a PNG file cannot hold the model's ", count, " classes");
  const bool has_palette = count <= 256;
  const std::vector<png_byte> palette =
      palette_for(has_palette ? static_cast<std::size_t>(count) : 0);
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = static_cast<png_uint_32>(classes.size(0));
  png.width = static_cast<png_uint_32>(classes.size(1));
  png.format = has_palette ? PNG_FORMAT_RGB_COLORMAP : PNG_FORMAT_LINEAR_Y;
  png.colormap_entries = static_cast<png_uint_32>(palette.size() / 3);
  const torch::Tensor pixels = classes.to(has_palette ? torch::kByte : torch::kUInt16);
  TORCH_CHECK(
      png_image_write_to_file(&png, file.c_str(), /*convert_to_8bit=*/0, pixels.const_data_ptr(),
                              /*row_stride=*/0, palette.data()) != 0,
      "cannot write the mask: ", static_cast<const char*>(png.message));
}

class Segmenter : public OneModelTrainer {
 public:
  using OneModelTrainer::OneModelTrainer;

  void predict(trainer::Prediction& prediction) override {
    if (!has_image_extension(prediction.input().native())) {
      return;
    }
    prediction.for_each_batch([&](const trainer::Batch& batch) {
      const torch::Tensor scores = scores_for(batch);
      const Image image = read_image(prediction.input());
      write_mask(prediction.output(".png"), best_classes(scores, image.pixels.sizes().slice(1)),
                 scores.size(0));
    });
  }

 private:
  /// [classes, h, w], for a batch of one image.
  torch::Tensor scores_for(const trainer::Batch& batch) const {
    const torch::Tensor output = model()(batch)["output"].to(torch::kCPU, torch::kFloat);
    TORCH_CHECK((output.dim() == 3 || output.dim() == 4) && output.size(0) == 1,
                "a mask needs an output of the shape [1, classes, height, width], and the model "
                "gives ",
                output.sizes());
    TORCH_CHECK(output.isfinite().all().item<bool>(), "the model's output is not finite");
    const torch::Tensor scores = output.dim() == 4 ? output[0] : output;
    // A single logit is that of class 1.
    return scores.size(0) == 1 ? torch::cat({torch::zeros_like(scores), scores}) : scores;
  }
};

}  // namespace

void add_segmenter(trainer::Registry& registry) {
  registry.add<Segmenter>(
      "Segmenter", "Trains as std.Supervised does. Its --predict writes a mask for each image.");
}

}  // namespace vision
