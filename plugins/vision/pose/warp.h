#pragma once

#include <trainer/batch.h>

#include <array>

#include "../transform.h"

namespace vision {

/// One figure in an image. Positions are in pixels, from the top left corner of the first pixel.
struct Figure {
  /// Left, top, width and height.
  std::array<double, 4> box{};
  /// For each joint: x, y, and a flag that is 0 if it is not to be counted.
  std::vector<float> keypoints;
};

/// Cuts a square around a figure, turned and scaled at random, and moves the joints with it.
struct Warp : Normalization {
  int64_t size = 256;
  double margin = 1.25;
  double rotation = 0;
  double scale = 0;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("size", &Warp::size,
               "The height and width of the square image that the model gets, in pixels.")
        .min(8)
        .max(16384);
    args.field("margin", &Warp::margin,
               "The side of the square that is cut out, as a multiple of the bounding box's longer "
               "side.")
        .above(0)
        .max(100);
    args.field("rotation", &Warp::rotation,
               "Rotate each image at random, by up to this many degrees each way.")
        .min(0)
        .max(180);
    args.field("scale", &Warp::scale,
               "Enlarge or shrink each image at random, by up to this share.")
        .min(0)
        .below(1);
    Normalization::describe(args);
  }

  /// `image` is [1 or 3, H, W], from 0 to 1. The sample has "input"; "joints", from -1 to 1 across
  /// it; "target", the same in the image's pixels; "labelled", and "visible" for those of them that
  /// are in the square; and the map "to_source", [2, 3].
  trainer::Batch apply(const at::Tensor& image, const Figure& figure,
                       trainer::Random& random) const;
};

}  // namespace vision
