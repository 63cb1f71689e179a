#pragma once

// A point of a depth frame is (u, v, d): a column, a row, and a depth in mm. Depth 0 is no reading.

#include <trainer/args.h>
#include <trainer/batch.h>
#include <trainer/random.h>

#include <array>
#include <optional>

namespace vision {

using FramePoint = std::array<double, 3>;

/// A pinhole camera, in pixels.
struct Camera {
  double fx = 0;
  double fy = 0;
  double u0 = 0;
  double v0 = 0;
};

/// The mean of the readings up to `farthest` in a frame of [H, W] floats, if there are any.
std::optional<FramePoint> center_of_mass(const at::Tensor& frame, double farthest);

/// Where a hand is in its frame.
struct Cube {
  FramePoint center{};
  /// In mm.
  double side = 0;
};

/// Cuts a cube out of a frame, with TriHorn-Net's augmentations.
struct CubeCrop {
  int64_t size = 128;
  double center_jitter = 0;
  double rotation_mean = 0;
  double rotation_deviation = 0;
  double mirror_chance = 0;
  std::vector<double> scale_range = {1, 1};
  double scale_chance = 0.7;
  double pix_dropout = 0;
  double pix_dropout_chance = 0.7;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    const auto share = [&](const char* name, double CubeCrop::* member, const char* help) {
      args.field(name, member, help).min(0).max(1);
    };
    args.field("size", &CubeCrop::size, "The height and width of the crop, in pixels.")
        .min(8)
        .max(4096);
    args.field("center_jitter", &CubeCrop::center_jitter,
               "Move the cube at random, by up to this many pixels sideways and millimetres in "
               "depth. Each shift is normal with a deviation of 6, and is then clipped.")
        .min(0)
        .max(1000);
    args.field("rotation_mean", &CubeCrop::rotation_mean,
               "The mean of the angle by which a frame is rotated anticlockwise, in degrees.")
        .min(-360)
        .max(360);
    args.field("rotation_deviation", &CubeCrop::rotation_deviation,
               "The standard deviation of the normally distributed rotation angle, in degrees.")
        .min(0)
        .max(360);
    share("mirror_chance", &CubeCrop::mirror_chance,
          "The probability that a crop is mirrored, left to right.");
    args.field("scale_range", &CubeCrop::scale_range,
               "The lowest and the highest factor by which a hand is enlarged, in depth too.")
        .size(2)
        .min(0.1)
        .max(10);
    share("scale_chance", &CubeCrop::scale_chance, "The probability that scale_range is applied.");
    share("pix_dropout", &CubeCrop::pix_dropout,
          "PixDropout: turn a random share of the hand's pixels, up to this one, into background.");
    share("pix_dropout_chance", &CubeCrop::pix_dropout_chance,
          "The probability that pix_dropout is applied.");
  }

  /// `frame` is [H, W] floats, and `joints` is [J, 3] in the frame, or undefined. The sample has
  /// "input", [1, size, size], in which the cube's front is -1 and its back and the background 1;
  /// and "to_frame", the affine map [3, 4] from the crop's points back to the frame's. With joints,
  /// it has them as "target" in the crop, and "visible". Throws BadImage if the cube is out of
  /// sight.
  trainer::Batch apply(const at::Tensor& frame, const at::Tensor& joints, Cube cube,
                       const Camera& camera, trainer::Random& random) const;
};

/// Applies affine maps, [..., 3, 4], to points, [..., J, 3]. It uses doubles, which autocast
/// leaves.
at::Tensor map_points(const at::Tensor& map, const at::Tensor& points);

}  // namespace vision
