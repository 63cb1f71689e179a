#include "transform.h"

#include <torch/torch.h>

namespace vision {
namespace {

using torch::Tensor;
using trainer::Random;

/// Halves round to even, as torchvision's do.
Window centred(int64_t all_rows, int64_t all_columns, int64_t height, int64_t width) {
  const auto start = [](int64_t spare) { return std::lrint(static_cast<double>(spare) / 2); };
  return {.top = start(all_rows - height),
          .left = start(all_columns - width),
          .height = height,
          .width = width};
}

Tensor centre(const Tensor& pixels, int64_t height, int64_t width) {
  return centred(pixels.size(1), pixels.size(2), height, width).cut_from(pixels);
}

Window random_window(int64_t rows, int64_t columns, double min_area, Random& random) {
  constexpr int kTries = 10;
  for (int tries = 0; tries < kTries; ++tries) {
    const double area = static_cast<double>(rows * columns) * random.uniform(min_area, 1);
    const double aspect = std::pow(4.0 / 3, random.uniform(-1, 1));
    const int64_t height = std::llround(std::sqrt(area / aspect));
    const int64_t width = std::llround(std::sqrt(area * aspect));
    if (height > 0 && width > 0 && height <= rows && width <= columns) {
      return {.top = random.integer_inclusive(0, rows - height),
              .left = random.integer_inclusive(0, columns - width),
              .height = height,
              .width = width};
    }
  }
  const int64_t side = std::min(rows, columns);
  return centred(rows, columns, side, side);
}

Tensor resized_centre(const Tensor& pixels, int64_t shorter_side, int64_t size) {
  // A sliver of an image would grow to gigabytes, of which only the middle is used.
  constexpr int64_t kMaxAspect = 16;
  const int64_t shorter = std::min(pixels.size(1), pixels.size(2));
  const int64_t height = std::min(pixels.size(1), kMaxAspect * shorter);
  const int64_t width = std::min(pixels.size(2), kMaxAspect * shorter);
  return centre(resized(centre(pixels, height, width), height * shorter_side / shorter,
                        width * shorter_side / shorter),
                size, size);
}

Tensor by_channel(const std::vector<double>& values) {
  return torch::tensor(values, torch::kFloat).view({-1, 1, 1});
}

}  // namespace

Tensor resized(const Tensor& pixels, int64_t height, int64_t width) {
  return pixels.size(1) == height && pixels.size(2) == width
             ? pixels
             : at::_upsample_bilinear2d_aa(pixels.unsqueeze(0), {height, width},
                                           /*align_corners=*/false)[0];
}

Tensor random_crop(const Tensor& pixels, double min_area, Random& random) {
  return random_window(pixels.size(1), pixels.size(2), min_area, random).cut_from(pixels);
}

Tensor jittered(Tensor image, double strength, Random& random) {
  const auto away_from = [&](const Tensor& base) {
    image = (base + (image - base) * random.uniform(1 - strength, 1 + strength)).clamp_(0, 1);
  };
  away_from(torch::zeros({}));
  away_from(with_channels(image, 1).mean());
  away_from(with_channels(image, 1));
  return image;
}

void Normalization::check() const {
  TORCH_CHECK(channels != 2, "channels must be 1 or 3");
  for (const std::vector<double>* values : {&mean, &std}) {
    TORCH_CHECK(values->size() == 1 || std::ssize(*values) == channels,
                "mean and std take one value, or one for each of the ", channels, " channels, not ",
                values->size());
  }
}

Tensor Normalization::normalize(const Tensor& image) const {
  return (with_channels(image, channels) - by_channel(mean)).div_(by_channel(std)).contiguous();
}

Transform Transform::plain() const {
  Transform steady = *this;
  steady.min_crop_area.reset();
  steady.crop_padding = 0;
  steady.flip = false;
  steady.color_jitter = 0;
  return steady;
}

Tensor Transform::apply(const Image& image, Random& random) const {
  return read_and_apply([&](const Crop* crop) { return crop == nullptr ? image : crop->of(image); },
                        random);
}

Tensor Transform::read_and_apply(const std::function<Image(const Crop*)>& read,
                                 Random& random) const {
  const Crop crop{.choose =
                      [&](int64_t height, int64_t width) {
                        return random_window(height, width, min_crop_area.value(), random);
                      },
                  .side = size};
  const Image image = read(min_crop_area ? &crop : nullptr);
  Tensor pixels = min_crop_area
                      ? resized(image.pixels, size, size)
                      : resized_centre(image.pixels, std::max(size, resize.value_or(size)), size);
  if (crop_padding > 0) {
    const int64_t down = random.integer_inclusive(-crop_padding, crop_padding);
    const int64_t right = random.integer_inclusive(-crop_padding, crop_padding);
    pixels =
        torch::constant_pad_nd(pixels, {crop_padding, crop_padding, crop_padding, crop_padding})
            .narrow(1, crop_padding + down, size)
            .narrow(2, crop_padding + right, size);
  }
  if (flip && random.chance(0.5)) {
    pixels = pixels.flip(2);
  }
  const Tensor unit = pixels.to(torch::kFloat) / image.white;
  return normalize(color_jitter > 0 ? jittered(unit, color_jitter, random) : unit);
}

}  // namespace vision
