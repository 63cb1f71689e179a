#include "hand_sets.h"

#include <c10/util/error.h>
#include <matio.h>
#include <torch/torch.h>

#include <iomanip>

#include "../../common/file_type.h"
#include "../image_file.h"
#include "label_lines.h"

namespace vision {
namespace {

at::Tensor read_nyu_frame(const fs::path& file) {
  const Image image = read_image(file).as_stored();
  if (image.pixels.size(0) != 3 || image.white != 255) {
    throw BadImage(file.string() + " is not an 8-bit colour image, as NYU's depth frames are");
  }
  return image.pixels[2].to(torch::kFloat).add_(image.pixels[1], 256);
}

at::Tensor read_icvl_frame(const fs::path& file) {
  const Image image = read_image(file).as_stored();
  if (image.pixels.size(0) != 1 || image.white != 65535) {
    throw BadImage(file.string() + " is not a 16-bit grey image, as ICVL's depth frames are");
  }
  return image.pixels[0];
}

/// The file has the frame's size and a box in it, and then that box's depths.
at::Tensor read_msra_frame(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    throw BadImage(file.string() + " cannot be read: " + c10::utils::str_error(errno));
  }
  std::array<int32_t, 6> header{};
  stream.read(reinterpret_cast<char*>(header.data()), sizeof header);
  const auto [width, height, left, top, right, bottom] = header;
  if (!stream || left < 0 || top < 0 || left > right || top > bottom || right > width ||
      bottom > height || int64_t{width} * height > kMaxPixels) {
    throw BadImage(file.string() + " does not start as MSRA's depth frames do" +
                   common::real_type_of(file));
  }
  const at::Tensor box = torch::empty({bottom - top, right - left});
  if (!stream.read(static_cast<char*>(box.data_ptr()), box.numel() * box.element_size()) ||
      stream.peek() != EOF) {
    throw BadImage(c10::str(file.string(), " does not have the ", box.size(1), " x ", box.size(0),
                            " depths that its header says"));
  }
  return torch::constant_pad_nd(box, {left, width - right, top, height - bottom});
}

std::string padded(int64_t number, int digits) {
  return c10::str(std::setfill('0'), std::setw(digits), number);
}

void require_no_frame(const fs::path& next, const fs::path& labels, int64_t count) {
  TORCH_CHECK(!fs::exists(next), labels.string(), " has labels for ", count,
              " frames, and there are more frames, such as ", next.string(),
              "\nif the labels are whole, move the further frames away");
}

/// ICVL's copies lie in folders that are named after their angle, as in "-22-5/SEQUENCE/IMAGE".
bool is_rotated_copy(std::string_view path) {
  constexpr std::array kAngles = {"22-5", "45", "67-5", "90", "112-5", "135", "157-5", "180"};
  path.remove_prefix(path.starts_with('-') ? 1 : 0);
  return std::ranges::count(path, '/') == 2 &&
         std::ranges::count(kAngles, path.substr(0, path.find('/'))) > 0;
}

/// Whether a MATLAB 5 file has all the bytes that its variables claim. For a compressed one that is
/// cut short, matio gives wrong numbers and no error.
bool is_whole_mat_file(const fs::path& path) {
  constexpr std::uintmax_t kHeaderBytes = 128;
  std::ifstream stream(path, std::ios::binary);
  std::uintmax_t end = kHeaderBytes;
  std::array<uint32_t, 2> type_and_size{};
  while (stream.seekg(static_cast<std::streamoff>(end))
             .read(reinterpret_cast<char*>(type_and_size.data()), sizeof type_and_size)) {
    end += sizeof type_and_size + type_and_size[1];
  }
  return end <= fs::file_size(path);
}

/// The variable joint_uvd, as [cameras, frames, 36, 3].
at::Tensor read_nyu_joints(const fs::path& labels) {
  TORCH_CHECK(fs::exists(labels), labels.string(), " does not exist");
  // matio would print its own messages.
  Mat_LogInitFunc("", [](int /*level*/, const char* /*message*/) {});
  const std::unique_ptr<mat_t, int (*)(mat_t*)> file(Mat_Open(labels.c_str(), MAT_ACC_RDONLY),
                                                     Mat_Close);
  TORCH_CHECK(file, labels.string(), " is not a MATLAB file", common::real_type_of(labels));
  TORCH_CHECK(Mat_GetVersion(file.get()) != MAT_FT_MAT5 || is_whole_mat_file(labels),
              labels.string(), " is damaged: it is cut short");
  const std::unique_ptr<matvar_t, void (*)(matvar_t*)> variable(
      Mat_VarRead(file.get(), "joint_uvd"), Mat_VarFree);
  TORCH_CHECK(variable && variable->data != nullptr && variable->isComplex == 0 &&
                  (variable->class_type == MAT_C_DOUBLE || variable->class_type == MAT_C_SINGLE),
              labels.string(), " is damaged, or has no real array called joint_uvd");
  const std::vector<int64_t> shape(variable->dims, variable->dims + variable->rank);
  TORCH_CHECK(shape.size() == 4 && shape[2] == 36 && shape[3] == 3, labels.string(),
              ": joint_uvd has the shape ", c10::IntArrayRef(shape),
              ", and must be [cameras, frames, 36 joints, 3]");
  // MATLAB stores the first dimension's values next to each other.
  return torch::from_blob(variable->data, {3, 36, shape[1], shape[0]},
                          variable->class_type == MAT_C_DOUBLE ? torch::kDouble : torch::kFloat)
      .permute({3, 2, 1, 0})
      .clone();
}

}  // namespace

const HandSet& HandSet::named(std::string_view layout) {
  static const std::map<std::string_view, HandSet> sets = {
      {"nyu",
       {.joints = 14,
        .width = 640,
        .height = 480,
        .camera = {.fx = 588.036865, .fy = 587.075073, .u0 = 320, .v0 = 240},
        .farthest = 1500,
        .palm = 13,
        .read_frame = read_nyu_frame}},
      {"icvl",
       {.joints = 16,
        .width = 320,
        .height = 240,
        .camera = {.fx = 240.99, .fy = 240.96, .u0 = 160, .v0 = 120},
        .farthest = 500,
        .palm = 0,
        .read_frame = read_icvl_frame}},
      {"msra",
       {.joints = 21,
        .width = 320,
        .height = 240,
        .camera = {.fx = 241.42, .fy = 241.42, .u0 = 160, .v0 = 120},
        .farthest = 3000,
        .palm = 9,
        .read_frame = read_msra_frame}}};
  return sets.at(layout);
}

void add_nyu_frames(const fs::path& labels, HandFrames& frames) {
  // The test set's second person has a smaller hand.
  constexpr int64_t kSecondPerson = 2440;
  const fs::path folder = fs::absolute(labels).lexically_normal().parent_path();
  const at::Tensor scored = torch::tensor({0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32});
  const at::Tensor joints =
      read_nyu_joints(labels)[0].index_select(1, scored).to(torch::kDouble).contiguous();
  TORCH_CHECK(joints.isfinite().all().item<bool>(), labels.string(),
              ": joint_uvd has a value that is not finite");
  const auto file_of = [&](int64_t frame) {
    return labels.parent_path() / ("depth_1_" + padded(frame + 1, 7) + ".png");
  };
  for (int64_t frame = 0; frame < joints.size(0); ++frame) {
    frames.files.push_back(file_of(frame));
    const bool is_smaller = folder.filename() == "test" && frame >= kSecondPerson;
    frames.cubes.push_back(is_smaller ? kUsualCube * 5 / 6 : kUsualCube);
  }
  require_no_frame(file_of(joints.size(0)), labels, joints.size(0));
  std::copy_n(joints.const_data_ptr<double>(), joints.numel(), std::back_inserter(frames.joints));
}

void add_icvl_frames(const fs::path& labels, bool with_rotated_copies, HandFrames& frames) {
  const std::size_t before = frames.files.size();
  for_each_line(labels, [&](const LabelLine& line) {
    const std::string_view name = line.words.front();
    if (with_rotated_copies || labels.filename() != "labels.txt" || !is_rotated_copy(name)) {
      line.append_numbers(1, 48, "u, v and d for each of ICVL's 16 joints, after the frame's path",
                          frames.joints);
      frames.files.push_back(labels.parent_path() / "Depth" / name);
      frames.cubes.push_back(kUsualCube);
    }
  });
  TORCH_CHECK(frames.files.size() > before, labels.string(), " lists no frames");
}

void add_msra_frames(const fs::path& labels, double cube, const Camera& camera,
                     HandFrames& frames) {
  std::vector<double> declared;
  int64_t count = 0;
  for_each_line(labels, [&](const LabelLine& line) {
    if (declared.empty()) {
      line.append_numbers(0, 1, "the first line has the number of frames", declared);
      return;
    }
    std::vector<double> points;
    line.append_numbers(0, 63, "x, y and z for each of MSRA's 21 joints", points);
    for (std::size_t at = 0; at < points.size(); at += 3) {
      const double depth = -points[at + 2];
      TORCH_CHECK(depth > 0, line.place, ": a joint has z = ", -depth,
                  ", and in front of MSRA's camera z is negative");
      frames.joints.insert(frames.joints.end(),
                           {camera.u0 + (camera.fx * points[at] / depth),
                            camera.v0 - (camera.fy * points[at + 1] / depth), depth});
    }
    frames.files.push_back(labels.parent_path() / msra_frame_name(count++));
    frames.cubes.push_back(cube);
  });
  TORCH_CHECK(!declared.empty(), labels.string(), " is empty");
  TORCH_CHECK(declared.front() == static_cast<double>(count), labels.string(), " has labels for ",
              count, " frames, and its first line says ", declared.front());
  require_no_frame(labels.parent_path() / msra_frame_name(count), labels, count);
}

std::string msra_frame_name(int64_t number) { return padded(number, 6) + "_depth.bin"; }

}  // namespace vision
