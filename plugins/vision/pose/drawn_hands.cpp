#include <torch/torch.h>

#include <complex>

#include "../components.h"
#include "warp.h"

namespace vision {
namespace {

using Point = std::complex<float>;
constexpr int64_t kSide = 64;

struct DrawnHandOptions : Warp {
  DrawnHandOptions() {
    size = kSide;
    channels = 1;
    margin = 1;
  }

  int64_t samples = 4096;

  static void describe(trainer::Args<DrawnHandOptions>& args) {
    args.field("samples", &DrawnHandOptions::samples,
               "The number of images in an epoch. Each is drawn when it is read.")
        .min(1);
    Warp::describe(args);
  }
};

/// Draws a rounded rod into a depth image, in which nearer is brighter.
void draw_rod(const torch::Tensor& image, Point from, Point to, float radius, float nearness) {
  auto* pixel = image.data_ptr<float>();
  for (int64_t y = 0; y < kSide; ++y) {
    for (int64_t x = 0; x < kSide; ++x, ++pixel) {
      const Point offset = Point(static_cast<float>(x) + 0.5F, static_cast<float>(y) + 0.5F) - from;
      const Point rod = to - from;
      const float along =
          std::clamp(((offset.real() * rod.real()) + (offset.imag() * rod.imag())) / std::norm(rod),
                     0.0F, 1.0F);
      if (const float inside = 1 - (std::norm(offset - (along * rod)) / (radius * radius));
          inside > 0) {
        *pixel = std::max(*pixel, nearness + (0.2F * std::sqrt(inside)));
      }
    }
  }
}

/// Depth images of a palm and five bent fingers, with 11 joints: the wrist, and each finger's
/// knuckle and tip. A tenth of the joints are unlabelled. It is a toy, not a model of real hands.
class DrawnHands : public trainer::Dataset {
 public:
  explicit DrawnHands(DrawnHandOptions options) : options_(std::move(options)) { options_.check(); }

  int64_t size() const override { return options_.samples; }

  trainer::Batch get(int64_t /*index*/, trainer::Random& random) const override {
    const auto around = [&](double middle, double spread) {
      return static_cast<float>(middle + random.uniform(-spread, spread));
    };
    Figure figure{.box = {0, 0, kSide, kSide}, .keypoints = {}};
    const auto label = [&](Point joint) {
      const float known = random.chance(0.9) ? 1 : 0;
      figure.keypoints.insert(figure.keypoints.end(),
                              {known * joint.real(), known * joint.imag(), 2 * known});
    };
    const torch::Tensor image = torch::zeros({1, kSide, kSide});
    const Point wrist{around(32, 5), around(48, 4)};
    label(wrist);
    const float heading = around(-1.57, 0.3);
    for (const auto& [fan, length] :
         {std::pair{-1.1, 8.0}, {-0.45, 13.0}, {0.0, 15.0}, {0.4, 13.0}, {0.85, 10.0}}) {
      const float direction = around(heading + fan, 0.08);
      const Point knuckle = wrist + std::polar(around(17, 2), direction);
      const float bend = around(direction, 0.35);
      const Point tip = knuckle + std::polar(around(length, 3), bend);
      draw_rod(image, wrist, knuckle, 4, 0.4F);
      draw_rod(image, knuckle, tip, 2, around(0.55, 0.2));
      label(knuckle);
      label(tip);
    }
    return options_.apply(image, figure, random);
  }

 private:
  DrawnHandOptions options_;
};

}  // namespace

void add_drawn_hands(trainer::Registry& registry) {
  registry.add<DrawnHands, DrawnHandOptions>(
      "DrawnHands", "Synthetic depth images of a toy hand with 11 joints, drawn as they are read.");
}

}  // namespace vision
