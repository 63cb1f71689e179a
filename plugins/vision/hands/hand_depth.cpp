#include "hand_depth.h"

#include <torch/torch.h>

#include "../../common/files.h"
#include "../../common/fingerprint.h"
#include "../components.h"
#include "label_lines.h"

namespace vision {
namespace {

constexpr const char* kNyuLabels = "joint_data.mat";

bool is_label_file(const std::string& layout, const fs::path& file) {
  const std::string name = file.filename();
  if (layout == "icvl") {
    return name == "labels.txt" || (name.starts_with("test_seq_") && name.ends_with(".txt"));
  }
  return name == (layout == "nyu" ? kNyuLabels : "joint.txt");
}

HandDepthOptions with_center_chosen(HandDepthOptions options) {
  TORCH_CHECK(!options.center_file || options.center == "auto" || options.center == "file",
              "center is \"", options.center, "\", so center_file would not be read");
  if (options.center == "auto") {
    options.center = options.center_file || options.layout == "nyu" ? "file" : "mass";
  }
  return options;
}

/// The held-out subject is saved with the weights, since on any other their error is far too low.
void check_test_subject(int64_t subject, const trainer::Context& context) {
  const auto held_out = context.data_size(
      "msra_test_subject", [&](const trainer::Dataset& /*training*/) { return subject; });
  if (held_out != subject) {
    common::warn_once(
        context,
        held_out ? c10::str("these weights were trained on P", subject,
                            ", so its scores are too good; set msra.test_subject = ", *held_out)
                 : c10::str("scoring P", subject, ", and these weights do not say which subject ",
                            "they held out; if it was another, set msra.test_subject"));
  }
}

}  // namespace

void MsraFold::describe(trainer::Args<MsraFold>& args) {
  args.field("test_subject", &MsraFold::test_subject,
             "The MSRA subject that is held out for testing. The other eight are for training.")
      .min(0)
      .max(kMsraCubes.size() - 1);
}

void HandDepthOptions::describe(trainer::Args<HandDepthOptions>& args) {
  using O = HandDepthOptions;
  args.field("layout", &O::layout, "The public dataset whose files and camera the folder has.")
      .required()
      .choices({"nyu", "icvl", "msra"});
  args.field(
          "folder", &O::folder,
          "The folder with NYU's train and test, ICVL's Training and Testing, or MSRA's P0 to P8.")
      .required()
      .existing();
  args.field(
          "center", &O::center,
          "Where the cube's centre comes from: a file, the frame's centre of mass, or the palm's "
          "label, which makes scores too good. With auto, it is a file for NYU or with "
          "center_file, and otherwise the centre of mass.")
      .choices({"auto", "file", "mass", "joint"});
  args.field("center_file", &O::center_file,
             "A text file with u, v and d of each frame's centre, a line for each. For NYU, it is "
             "by default center_train_refined.txt or center_test_refined.txt in the folder.")
      .existing();
  args.field("max_depth", &O::max_depth,
             "Readings beyond this many millimetres are left out of the centre of mass. By default "
             "it is 1500 for NYU, 500 for ICVL and 3000 for MSRA.")
      .above(0);
  args.field(
          "cube", &O::cube,
          "The side of the cube around every hand, in millimetres. By default, each hand has the "
          "size that TriHorn-Net uses for it.")
      .min(1)
      .max(1e5);
  args.field(
          "camera", &O::camera,
          "For frames from another camera, its fx, fy, u0 and v0, in pixels. The frames can then "
          "have any size.")
      .size(4)
      .above(0);
  args.field("rotated_copies", &O::rotated_copies,
             "Also use the rotated copies of each frame that ICVL's training set has.");
  args.field("allow_missing_frames", &O::allow_missing_frames,
             "Treat a missing frame as an unreadable image, and not as an error before training.");
  BadImages::describe(args);
  describe_shared(args);
}

HandDepth::HandDepth(const HandDepthOptions& options, const trainer::Context& context)
    : options_(with_center_chosen(options)),
      set_(&HandSet::named(options.layout)),
      bad_images_(options.on_bad_image, context) {
  const bool trains = options.part == "auto" ? context.table().starts_with("train_dataset")
                                             : options.part == "train";
  const fs::path nyu_labels = options.folder / (trains ? "train" : "test") / kNyuLabels;
  if (options.layout == "nyu") {
    add_nyu_frames(nyu_labels, frames_);
  } else if (options.layout == "msra") {
    for (int64_t subject = 0; subject < std::ssize(kMsraCubes); ++subject) {
      if (trains != (subject == options.msra.test_subject)) {
        add_msra_subject(subject, context);
      }
    }
    if (!trains) {
      check_test_subject(options.msra.test_subject, context);
    }
  } else if (trains) {
    add_icvl_frames(options.folder / "Training/labels.txt", options.rotated_copies, frames_);
  } else {
    for (const char* name : {"test_seq_1.txt", "test_seq_2.txt"}) {
      add_icvl_frames(options.folder / "Testing" / name, options.rotated_copies, frames_);
    }
  }
  TORCH_CHECK(size() > 0, options.folder.string(), " has no ", trains ? "training" : "test",
              " frames in the layout of ", options.layout);
  check_frames();
  read_centers(nyu_labels);
}

HandDepth::HandDepth(HandDepthOptions options, const fs::path& file)
    : options_(with_center_chosen(std::move(options))), set_(&HandSet::named(options_.layout)) {
  static_cast<CubeCrop&>(options_) = {.size = options_.size};
  double cube = kUsualCube;
  if (options_.layout == "msra") {
    // A hand that is in no subject's folder is taken to be like the one that the model was tested
    // on.
    const fs::path folder = fs::absolute(file).lexically_normal().parent_path().parent_path();
    cube = kMsraCubes.begin()[options_.msra.test_subject];
    for (std::size_t subject = 0; subject < kMsraCubes.size(); ++subject) {
      cube = folder.filename() == c10::str("P", subject) ? kMsraCubes.at(subject) : cube;
    }
  }
  if (!is_label_file(options_.layout, file)) {
    TORCH_CHECK(options_.center == "mass",
                "the centre of a single frame can only be its centre of ",
                "mass; set center = \"mass\" and max_depth, or give the set's label file");
    frames_ = {.files = {file}, .cubes = {cube}, .joints = {}};
  } else if (options_.layout == "nyu") {
    add_nyu_frames(file, frames_);
  } else if (options_.layout == "icvl") {
    add_icvl_frames(file, options_.rotated_copies, frames_);
  } else {
    add_msra_frames(file, cube, camera(), frames_);
  }
  TORCH_CHECK(size() > 0, "it lists no frames");
  check_frames();
  read_centers(file);
}

std::unique_ptr<trainer::Dataset> HandDepth::open(const HandDepthOptions& options,
                                                  const fs::path& file) {
  // NYU's folders have other images too, and their label file covers the frames.
  const bool is_frame =
      common::lower_extension(file.native()) == (options.layout == "msra" ? ".bin" : ".png") &&
      (options.center == "mass" || !fs::exists(file.parent_path() / kNyuLabels));
  return is_frame || is_label_file(options.layout, file)
             ? std::make_unique<HandDepth>(options, file)
             : nullptr;
}

Camera HandDepth::camera() const {
  const auto& own = options_.camera;
  return own ? Camera{.fx = own->at(0), .fy = own->at(1), .u0 = own->at(2), .v0 = own->at(3)}
             : set_->camera;
}

void HandDepth::add_msra_subject(int64_t subject, const trainer::Context& context) {
  const fs::path folder = options_.folder / c10::str("P", subject);
  std::set<fs::path> gestures;
  if (fs::is_directory(folder)) {
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (entry.is_directory() && !entry.path().filename().string().starts_with('.')) {
        gestures.insert(entry);
      }
    }
  }
  if (gestures.size() != kMsraGestures.size()) {
    common::warn_once(context, c10::str(folder.string(), " has ", gestures.size(),
                                        " folders of gestures, and each of MSRA's subjects has ",
                                        kMsraGestures.size()));
  }
  for (const fs::path& gesture : gestures) {
    add_msra_frames(gesture / "joint.txt", kMsraCubes.begin()[subject], camera(), frames_);
  }
}

void HandDepth::read_centers(const fs::path& nyu_labels) {
  if (options_.center != "file") {
    return;
  }
  TORCH_CHECK(options_.center_file || options_.layout == "nyu",
              "center is \"file\", and there is no center_file");
  const fs::path part = fs::absolute(nyu_labels).lexically_normal().parent_path();
  const fs::path file = options_.center_file.value_or(
      part.parent_path() / ("center_" + part.filename().string() + "_refined.txt"));
  TORCH_CHECK(fs::exists(file), file.string(), " does not exist\ncopy it from the folder data/NYU ",
              "of TriHorn-Net's repository, or set center = \"joint\", which takes the palm's ",
              "label as the centre and so makes the scores too good");
  for_each_line(file, [&](const LabelLine& line) {
    line.append_numbers(0, 3, "u, v and d of the hand's centre", centers_);
  });
  TORCH_CHECK(std::ssize(centers_) == 3 * size(), file.string(), " has ", centers_.size() / 3,
              " centres, and the labels are for ", size(), " frames");
}

void HandDepth::check_frames() const {
  TORCH_CHECK(options_.scale_range[0] <= options_.scale_range[1],
              "scale_range must have its lower end first");
  if (!options_.allow_missing_frames) {
    std::vector<std::string> missing;
    std::ranges::copy_if(frames_.files, std::back_inserter(missing),
                         [](const std::string& file) { return !fs::exists(file); });
    TORCH_CHECK(missing.empty(), "of the ", size(), " labelled frames, ", missing.size(),
                missing.size() == 1 ? " is" : " are", " missing:", common::as_lines(missing),
                "\nto go on without them, set allow_missing_frames = true");
  }
  // One damaged frame is skipped later, but if all of these fail, they are of the wrong kind.
  constexpr int64_t kTried = 8;
  for (int64_t index = 0;; ++index) {
    try {
      read_frame(index);
      return;
    } catch (const BadImage&) {
      if (index + 1 == std::min(kTried, size())) {
        throw;
      }
    }
  }
}

at::Tensor HandDepth::read_frame(int64_t index) const {
  const std::string& file = frames_.files.begin()[index];
  const at::Tensor frame = set_->read_frame(file);
  if (!options_.camera && (frame.size(1) != set_->width || frame.size(0) != set_->height)) {
    throw BadImage(c10::str(file, " has ", frame.size(1), " x ", frame.size(0), " pixels, and ",
                            options_.layout, "'s camera has ", set_->width, " x ", set_->height,
                            "; for another camera, set camera = [fx, fy, u0, v0]"));
  }
  return frame;
}

at::Tensor HandDepth::joints_of(int64_t index) const {
  const auto count = static_cast<std::size_t>(3 * set_->joints);
  return frames_.joints.empty()
             ? at::Tensor()
             : torch::tensor(c10::ArrayRef(frames_.joints)
                                 .slice(static_cast<std::size_t>(index) * count, count),
                             torch::kDouble)
                   .view({-1, 3});
}

FramePoint HandDepth::center_of(int64_t index, const at::Tensor& frame) const {
  if (options_.center != "mass") {
    const auto point = options_.center == "file"
                           ? centers_.begin() + (3 * index)
                           : frames_.joints.begin() + (3 * ((index * set_->joints) + set_->palm));
    return {point[0], point[1], point[2]};
  }
  const double farthest = options_.max_depth.value_or(set_->farthest);
  const auto center = center_of_mass(frame, farthest);
  if (!center) {
    throw BadImage(c10::str("it has no reading within max_depth, ", farthest, " mm"));
  }
  return *center;
}

trainer::Batch HandDepth::get(int64_t index, trainer::Random& random) const {
  const Camera own = camera();
  const at::Tensor joints = joints_of(index);
  const double side = options_.cube.value_or(frames_.cubes.begin()[index]);
  trainer::Batch sample;
  std::string subject;
  try {
    const at::Tensor frame = read_frame(index);
    subject = frames_.files.begin()[index] + " cannot be used: ";
    sample = options_.apply(frame, joints, {.center = center_of(index, frame), .side = side}, own,
                            random);
  } catch (const BadImage& problem) {
    bad_images_.report(BadImage(subject + problem.what()));
    // In an empty frame, no joint is visible to the loss.
    sample = CubeCrop{.size = options_.size}.apply(
        torch::zeros({1, 1}), joints, {.center = {0, 0, side}, .side = side}, own, random);
    sample.mark_skipped();
  }
  sample.set("cube", torch::scalar_tensor(side));
  sample.set("camera", torch::tensor({own.fx, own.fy, own.u0, own.v0}, torch::kDouble));
  sample.set("frame", torch::tensor({index, size()}));
  if (joints.defined()) {
    sample.set("frame_joints", joints);
  }
  return sample;
}

std::string HandDepth::fingerprint() const {
  common::Fingerprint result;
  for (const std::vector<double>* numbers : {&frames_.joints, &centers_}) {
    // As floats, so that another compiler's last digit is no change.
    const std::vector<float> rounded(numbers->begin(), numbers->end());
    result.add(rounded.data(), rounded.size() * sizeof(float));
  }
  return result
      .add_files(frames_.files.size(), [&](std::size_t index) { return frames_.files[index]; })
      .text();
}

void add_hand_depth(trainer::Registry& registry) {
  registry.add<HandDepth, HandDepthOptions>(
      "HandDepth", "Hands in the depth frames of NYU, ICVL or MSRA, cropped to a cube.");
}

}  // namespace vision
