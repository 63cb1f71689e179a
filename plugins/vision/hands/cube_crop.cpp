// Source positions are rounded as OpenCV rounds them, so that a crop has the very pixels that the
// published models were trained and scored on.

#include "cube_crop.h"

#include <torch/torch.h>

#include <numbers>
#include <span>

#include "../image_file.h"

namespace vision {
namespace {

constexpr float kBackground = 1;

bool is_hand(float value) { return std::abs(value - kBackground) > 1e-6F; }

/// An affine map of (u, v, d) in which the depth is independent of the other two.
struct PointMap {
  std::array<double, 3> u = {1, 0, 0};
  std::array<double, 3> v = {0, 1, 0};
  std::array<double, 2> d = {1, 0};

  /// Turns the picture anticlockwise and enlarges it, about (`x`, `y`).
  static PointMap about(double x, double y, double degrees, double scale) {
    const double cosine = scale * std::cos(degrees * std::numbers::pi / 180);
    const double sine = scale * std::sin(degrees * std::numbers::pi / 180);
    return {.u = {cosine, sine, x - (cosine * x) - (sine * y)},
            .v = {-sine, cosine, y + (sine * x) - (cosine * y)},
            .d = {scale, 0}};
  }

  PointMap then(const PointMap& next) const {
    const auto row = [&](const std::array<double, 3>& own) {
      return std::array{(own[0] * u[0]) + (own[1] * v[0]), (own[0] * u[1]) + (own[1] * v[1]),
                        (own[0] * u[2]) + (own[1] * v[2]) + own[2]};
    };
    return {.u = row(next.u),
            .v = row(next.v),
            .d = {next.d[0] * d[0], (next.d[0] * d[1]) + next.d[1]}};
  }

  PointMap inverse() const {
    const double area = (u[0] * v[1]) - (u[1] * v[0]);
    return {.u = {v[1] / area, -u[1] / area, ((u[1] * v[2]) - (v[1] * u[2])) / area},
            .v = {-v[0] / area, u[0] / area, ((v[0] * u[2]) - (u[0] * v[2])) / area},
            .d = {1 / d[0], -d[1] / d[0]}};
  }

  /// Where a pixel goes, in units of 2^-`bits` pixels.
  std::pair<int64_t, int64_t> fixed_point(int64_t x, int64_t y, int bits) const {
    const auto along = [&](const std::array<double, 3>& row) {
      return (std::llrint(row[0] * static_cast<double>(x) * 1024) +
              std::llrint(((row[1] * static_cast<double>(y)) + row[2]) * 1024) + (512 >> bits)) >>
             (10 - bits);
    };
    return {along(u), along(v)};
  }

  at::Tensor matrix() const {
    return torch::tensor({{u[0], u[1], 0., u[2]}, {v[0], v[1], 0., v[2]}, {0., 0., d[0], d[1]}},
                         torch::kDouble);
  }
};

/// An image of [H, W] floats, with `outside` all around it.
class Plane {
 public:
  Plane(const at::Tensor& image, float outside)
      : pixels_(image.accessor<float, 2>()), outside_(outside) {}

  bool contains(int64_t x, int64_t y) const {
    return x >= 0 && y >= 0 && x < pixels_.size(1) && y < pixels_.size(0);
  }
  float at(int64_t x, int64_t y) const { return contains(x, y) ? pixels_[y][x] : outside_; }

 private:
  at::TensorAccessor<float, 2> pixels_;
  float outside_;
};

/// The cube's extent along one axis of the frame, and its place in the crop.
struct Extent {
  int64_t first = 0;
  int64_t length = 0;
  int64_t first_in_crop = 0;
  int64_t length_in_crop = 0;

  static Extent around(double middle, double pixels) {
    const auto edge = [](double place) { return static_cast<int64_t>(std::floor(place + 0.5)); };
    return {.first = edge(middle - (pixels / 2)),
            .length = edge(middle + (pixels / 2)) - edge(middle - (pixels / 2))};
  }
  void fit(int64_t size, int64_t longest) {
    length_in_crop = std::llrint(static_cast<double>(length * size) / static_cast<double>(longest));
    first_in_crop = (size - length_in_crop) / 2;
  }
  int64_t source_of(int64_t place) const {
    const double step = 1 / (static_cast<double>(length_in_crop) / static_cast<double>(length));
    return first + static_cast<int64_t>(static_cast<double>(place) * step);
  }
  double offset(double scale) const {
    return static_cast<double>(first_in_crop) - (scale * static_cast<double>(first));
  }
};

/// A crop, and how the frame's points get there.
struct Cut {
  at::Tensor pixels;
  PointMap from_frame;
};

/// The rotated frame is never made: each of the crop's pixels is looked up through the rotation.
Cut cut(const at::Tensor& frame, const Cube& cube, const Camera& camera, double degrees,
        int64_t size) {
  constexpr double kFarthestPixel = 1e6;
  const auto [u, v, d] = cube.center;
  const double width = cube.side * camera.fx / d;
  const double height = cube.side * camera.fy / d;
  const bool is_in_sight = std::min(width, height) >= 1 &&
                           std::max({width, height, std::abs(u), std::abs(v)}) < kFarthestPixel;
  if (!is_in_sight) {
    throw BadImage(c10::str("its hand's centre is at u = ", u, ", v = ", v, " and a depth of ", d,
                            " mm, where the camera cannot see a cube of ", cube.side, " mm"));
  }
  Extent columns = Extent::around(u, width);
  Extent rows = Extent::around(v, height);
  const int64_t longest = std::max(columns.length, rows.length);
  columns.fit(size, longest);
  rows.fit(size, longest);

  const PointMap rotation =
      PointMap::about(static_cast<float>(u), static_cast<float>(v), degrees, 1);
  const PointMap back = rotation.inverse();
  const Plane source(frame, 0);
  const double reach = cube.side / 2;
  const at::Tensor crop = torch::full({size, size}, kBackground);
  auto pixels = crop.accessor<float, 2>();
  for (int64_t row = 0; row < rows.length_in_crop; ++row) {
    const int64_t y = rows.source_of(row);
    for (int64_t column = 0; column < columns.length_in_crop; ++column) {
      const int64_t x = columns.source_of(column);
      const auto [from_x, from_y] = back.fixed_point(x, y, 0);
      const double depth = source.contains(x, y) ? source.at(from_x, from_y) : 0;
      if (depth != 0 && std::abs(depth - d) <= reach) {
        pixels[rows.first_in_crop + row][columns.first_in_crop + column] =
            static_cast<float>((depth - d) / reach);
      }
    }
  }
  const double scale = static_cast<double>(size) / static_cast<double>(longest);
  return {.pixels = crop,
          .from_frame = rotation.then({.u = {scale, 0, columns.offset(scale)},
                                       .v = {0, scale, rows.offset(scale)},
                                       .d = {1 / reach, -d / reach}})};
}

Cut enlarged(const Cut& crop, double scale) {
  constexpr int kBits = 5;
  const int64_t size = crop.pixels.size(0);
  const double middle = static_cast<double>(size - 1) / 2;
  const PointMap zoom = PointMap::about(middle, middle, 0, scale);
  const PointMap back = zoom.inverse();
  const Plane source(crop.pixels, kBackground);
  const auto fraction = [](int64_t place) {
    return static_cast<float>(place & ((1 << kBits) - 1)) / (1 << kBits);
  };
  const at::Tensor result = torch::empty_like(crop.pixels);
  auto pixels = result.accessor<float, 2>();
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t column = 0; column < size; ++column) {
      const auto place = back.fixed_point(column, row, kBits);
      const int64_t x = place.first;
      const int64_t y = place.second;
      const auto between = [&](int64_t line) {
        return std::lerp(source.at(x >> kBits, line), source.at((x >> kBits) + 1, line),
                         fraction(x));
      };
      const float value = std::lerp(between(y >> kBits), between((y >> kBits) + 1), fraction(y));
      pixels[row][column] = is_hand(value) ? value * static_cast<float>(scale) : kBackground;
    }
  }
  return {.pixels = result, .from_frame = crop.from_frame.then(zoom)};
}

void drop_pixels(const at::Tensor& crop, double share, trainer::Random& random) {
  std::vector<float*> hand;
  for (float& pixel : std::span(crop.data_ptr<float>(), static_cast<std::size_t>(crop.numel()))) {
    if (is_hand(pixel)) {
      hand.push_back(&pixel);
    }
  }
  for (auto left = static_cast<int64_t>(share * static_cast<double>(hand.size())); left > 0;
       --left) {
    std::swap(hand.begin()[random.integer_inclusive(0, std::ssize(hand) - 1)], hand.back());
    *hand.back() = kBackground;
    hand.pop_back();
  }
}

/// A joint is visible if it is in the crop, and there is more than background around it.
at::Tensor visibility(const at::Tensor& crop, const at::Tensor& joints) {
  constexpr int64_t kReach = 4;
  const Plane plane(crop, kBackground);
  const auto places = joints.accessor<double, 2>();
  const at::Tensor visible = torch::empty({joints.size(0)}, torch::kBool);
  for (int64_t joint = 0; joint < joints.size(0); ++joint) {
    const int64_t x = std::llrint(places[joint][0]);
    const int64_t y = std::llrint(places[joint][1]);
    double nearness = 0;
    int count = 0;
    for (int64_t row = -kReach; row < kReach && plane.contains(x, y); ++row) {
      for (int64_t column = -kReach; column < kReach; ++column) {
        nearness += kBackground - plane.at(x + column, y + row);
        count += plane.contains(x + column, y + row) ? 1 : 0;
      }
    }
    visible.data_ptr<bool>()[joint] = nearness > 1e-6 * count;
  }
  return visible;
}

}  // namespace

std::optional<FramePoint> center_of_mass(const at::Tensor& frame, double farthest) {
  const auto depths = frame.accessor<float, 2>();
  FramePoint sum{};
  double count = 0;
  for (int64_t row = 0; row < depths.size(0); ++row) {
    for (int64_t column = 0; column < depths.size(1); ++column) {
      if (const double depth = depths[row][column]; depth > 0 && depth <= farthest) {
        sum = {sum[0] + static_cast<double>(column), sum[1] + static_cast<double>(row),
               sum[2] + depth};
        ++count;
      }
    }
  }
  return count == 0 ? std::nullopt
                    : std::optional<FramePoint>({sum[0] / count, sum[1] / count, sum[2] / count});
}

trainer::Batch CubeCrop::apply(const at::Tensor& frame, const at::Tensor& joints, Cube cube,
                               const Camera& camera, trainer::Random& random) const {
  for (double& coordinate : cube.center) {
    coordinate += std::clamp(random.normal(0, 6), -center_jitter, center_jitter);
  }
  Cut crop = cut(frame, cube, camera, random.normal(rotation_mean, rotation_deviation), size);
  if (random.chance(mirror_chance)) {
    crop = {.pixels = crop.pixels.flip(1),
            .from_frame = crop.from_frame.then({.u = {-1, 0, static_cast<double>(size - 1)}})};
  }
  if (const double scale = random.uniform(scale_range[0], scale_range[1]);
      random.chance(scale_chance) && scale != 1) {
    crop = enlarged(crop, scale);
  }
  if (random.chance(pix_dropout_chance) && pix_dropout > 0) {
    drop_pixels(crop.pixels, random.uniform(0, pix_dropout), random);
  }
  trainer::Batch sample{{"input", crop.pixels.unsqueeze(0)},
                        {"to_frame", crop.from_frame.inverse().matrix()}};
  if (joints.defined()) {
    const at::Tensor target = map_points(crop.from_frame.matrix(), joints);
    sample.set("target", target.to(torch::kFloat));
    sample.set("visible", visibility(crop.pixels, target));
  }
  return sample;
}

at::Tensor map_points(const at::Tensor& map, const at::Tensor& points) {
  const at::Tensor columns = map.to(torch::kDouble).transpose(-1, -2);
  return points.to(torch::kDouble).matmul(columns.slice(-2, 0, 3)) + columns.slice(-2, 3);
}

}  // namespace vision
