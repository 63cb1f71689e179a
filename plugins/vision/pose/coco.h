#pragma once

#include <trainer/context.h>

#include "warp.h"

namespace vision {

/// One annotated figure of a COCO keypoint file.
struct CocoFigure {
  /// As the file has it, which is relative to the folder of images.
  std::string file_name;
  /// The size that the file gives for the image, or zeros.
  int64_t width = 0;
  int64_t height = 0;
  /// Its place in the file's "annotations".
  int64_t number = 0;
  Figure figure;
};

/// The figures that have a joint to count. It throws for a file that is ambiguous, and warns of
/// annotations that seem wrong.
std::vector<CocoFigure> read_coco(const fs::path& file, bool count_occluded,
                                  const trainer::Context& context);

/// Whether one of the figure's counted joints lies in a box of left, top, width and height.
bool has_joint_in(const Figure& figure, const std::array<double, 4>& box);

}  // namespace vision
