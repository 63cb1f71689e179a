#pragma once

// The three public sets of hands in depth frames, and their files as they are distributed.

#include <filesystem>

#include "cube_crop.h"

namespace vision {

namespace fs = std::filesystem;

struct HandSet {
  int64_t joints;
  int64_t width;
  int64_t height;
  Camera camera;
  /// Readings beyond this depth are left out of a centre of mass.
  double farthest;
  /// The joint in the middle of the hand.
  int64_t palm;
  /// Gives a frame's depths, as [H, W] floats. Throws BadImage.
  at::Tensor (*read_frame)(const fs::path& file);

  /// "nyu", "icvl" or "msra"
  static const HandSet& named(std::string_view layout);
};

/// Frames, in the order of the field's evaluation scripts.
struct HandFrames {
  std::vector<std::string> files;
  /// The published side of each frame's cube, in mm.
  std::vector<double> cubes;
  /// u, v and d of each joint of each frame. It is empty if the frames have no labels.
  std::vector<double> joints;
};

/// The cube of NYU and of ICVL.
constexpr double kUsualCube = 280;
/// The cubes of MSRA's subjects, P0 to P8.
constexpr std::array<double, 9> kMsraCubes = {200, 200, 200, 180, 180, 180, 170, 160, 150};
/// The folders of each of those subjects.
constexpr std::array kMsraGestures = {"1", "2",  "3", "4",  "5",  "6", "7",   "8", "9",
                                      "I", "IP", "L", "MP", "RP", "T", "TIP", "Y"};

/// `labels` is a joint_data.mat.
void add_nyu_frames(const fs::path& labels, HandFrames& frames);
/// `labels` is labels.txt or a test_seq_N.txt.
void add_icvl_frames(const fs::path& labels, bool with_rotated_copies, HandFrames& frames);
/// `labels` is one gesture's joint.txt.
void add_msra_frames(const fs::path& labels, double cube, const Camera& camera, HandFrames& frames);
/// "000012_depth.bin"
std::string msra_frame_name(int64_t number);

}  // namespace vision
