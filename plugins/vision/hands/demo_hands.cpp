// Renders a toy hand into files of MSRA's layout, which vision.HandDepth then reads.

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <torch/torch.h>

#include <complex>
#include <fstream>

#include "../components.h"
#include "hand_depth.h"

namespace vision {
namespace {

constexpr int64_t kFramesPerGesture = 8;

/// In mm. x goes to the right, y up, and z away from the camera.
struct Position {
  double x = 0;
  double y = 0;
  double z = 0;

  Position toward(const Position& other, double share) const {
    return {.x = std::lerp(x, other.x, share),
            .y = std::lerp(y, other.y, share),
            .z = std::lerp(z, other.z, share)};
  }
};

void turn(double& first, double& second, double angle) {
  const std::complex<double> turned = std::complex(first, second) * std::polar(1.0, angle);
  first = turned.real();
  second = turned.imag();
}

/// The wrist, and then four joints each of the index, middle, ring and little finger and the thumb.
/// A finger is bent if its bit in `gesture` is set. `length` is the open hand's.
std::vector<Position> pose_hand(unsigned gesture, double length, trainer::Random& random) {
  struct Finger {
    double fan;
    double knuckle;
    double bone;
  };
  constexpr std::array<Finger, 5> kFingers = {{{.fan = 0.26, .knuckle = 0.52, .bone = 0.145},
                                               {.fan = 0, .knuckle = 0.52, .bone = 0.16},
                                               {.fan = -0.25, .knuckle = 0.5, .bone = 0.145},
                                               {.fan = -0.52, .knuckle = 0.47, .bone = 0.11},
                                               {.fan = 0.9, .knuckle = 0.2, .bone = 0.15}}};
  std::vector<Position> joints = {{}};
  for (const Finger& finger : kFingers) {
    const double curl = random.uniform(0, 0.25) + ((gesture & 1U) == 0 ? 0 : 0.6);
    const double fan = finger.fan + random.uniform(-0.04, 0.04);
    gesture >>= 1U;
    std::complex<double> reach = finger.knuckle * length;
    for (int bone = 1; bone <= 4; ++bone) {
      joints.push_back({.y = reach.real(), .z = -reach.imag()});
      turn(joints.back().x, joints.back().y, fan);
      reach += std::polar(finger.bone * length, bone * curl);
    }
  }
  const double roll = random.uniform(-0.5, 0.5);
  const double yaw = random.uniform(-0.5, 0.5);
  const double pitch = random.uniform(-0.4, 0.4);
  const Position place{
      .x = random.uniform(-60, 60), .y = random.uniform(-110, -30), .z = random.uniform(440, 540)};
  for (Position& joint : joints) {
    turn(joint.x, joint.z, yaw);
    turn(joint.y, joint.z, pitch);
    turn(joint.x, joint.y, roll);
    joint = {.x = joint.x + place.x, .y = joint.y + place.y, .z = joint.z + place.z};
  }
  return joints;
}

void draw_ball(const at::Tensor& frame, const Camera& camera, const Position& middle,
               double radius) {
  auto depths = frame.accessor<float, 2>();
  const double pixels_per_mm = camera.fx / middle.z;
  const double u = camera.u0 + (middle.x * pixels_per_mm);
  const double v = camera.v0 - (middle.y * pixels_per_mm);
  const auto within = [&](double place, int64_t dimension) {
    return std::clamp<int64_t>(std::llround(place), 0, depths.size(dimension) - 1);
  };
  const double reach = radius * pixels_per_mm;
  for (int64_t row = within(v - reach, 0); row <= within(v + reach, 0); ++row) {
    for (int64_t column = within(u - reach, 1); column <= within(u + reach, 1); ++column) {
      const std::complex offset(static_cast<double>(column) - u, static_cast<double>(row) - v);
      if (const double bulge = (reach * reach) - std::norm(offset); bulge > 0) {
        const auto depth = static_cast<float>(middle.z - (std::sqrt(bulge) / pixels_per_mm));
        float& pixel = depths[row][column];
        pixel = pixel == 0 ? depth : std::min(pixel, depth);
      }
    }
  }
}

/// Each bone is a row of balls.
at::Tensor render(const std::vector<Position>& joints, double length, const HandSet& set) {
  constexpr int kBalls = 8;
  const at::Tensor frame = torch::zeros({set.height, set.width});
  for (std::size_t joint = 1; joint < joints.size(); ++joint) {
    const bool is_palm = joint % 4 == 1;
    const Position& parent = joints[is_palm ? 0 : joint - 1];
    for (int ball = 0; ball <= kBalls; ++ball) {
      draw_ball(frame, set.camera, parent.toward(joints[joint], static_cast<double>(ball) / kBalls),
                length * (is_palm ? 0.085 : 0.05));
    }
  }
  return frame;
}

void close_file(std::ofstream& stream, const fs::path& file) {
  stream.close();
  TORCH_CHECK(stream, "cannot write ", file.string(), ": ", c10::utils::str_error(errno));
}

void write_msra_frame(const fs::path& file, const at::Tensor& frame) {
  const at::Tensor rows = frame.any(1).nonzero();
  const at::Tensor columns = frame.any(0).nonzero();
  const std::array header = {
      static_cast<int32_t>(frame.size(1)), static_cast<int32_t>(frame.size(0)),
      columns[0].item<int32_t>(),          rows[0].item<int32_t>(),
      columns[-1].item<int32_t>() + 1,     rows[-1].item<int32_t>() + 1};
  const at::Tensor box =
      frame.slice(0, header[3], header[5]).slice(1, header[2], header[4]).contiguous();
  std::ofstream stream(file, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(header.data()), sizeof header);
  stream.write(static_cast<const char*>(box.const_data_ptr()), box.numel() * box.element_size());
  close_file(stream, file);
}

void write_gesture(const fs::path& folder, std::size_t subject, std::size_t gesture) {
  fs::create_directories(folder);
  trainer::Random random{subject, gesture};
  const double length = 0.8 * kMsraCubes.at(subject);
  std::ofstream labels(folder / "joint.txt");
  labels << kFramesPerGesture << '\n';
  for (int64_t frame = 0; frame < kFramesPerGesture; ++frame) {
    // 17 different choices of the five fingers.
    const std::vector<Position> joints = pose_hand(gesture * 11 % 32, length, random);
    write_msra_frame(folder / msra_frame_name(frame),
                     render(joints, length, HandSet::named("msra")));
    for (const Position& joint : joints) {
      labels << joint.x << ' ' << joint.y << ' ' << -joint.z
             << (&joint == &joints.back() ? '\n' : ' ');
    }
  }
  close_file(labels, folder / "joint.txt");
}

struct DemoHandOptions : HandDepthOptions {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it has fewer arguments
  static void describe(trainer::Args<DemoHandOptions>& args) {
    args.field("folder", &DemoHandOptions::folder,
               "Where the frames are kept. If there is no such folder, they are rendered into it.")
        .required();
    describe_shared(args);
  }
};

/// The folder appears whole or not at all, so ranks and runs may all try at once.
HandDepthOptions rendered(HandDepthOptions options) {
  if (fs::exists(options.folder / "P0")) {
    return options;
  }
  const fs::path folder = (fs::absolute(options.folder) / "").lexically_normal().parent_path();
  fs::create_directories(folder.parent_path());
  std::string draft = folder.parent_path() / ".rendering.XXXXXX";
  TORCH_CHECK(::mkdtemp(draft.data()) != nullptr, "cannot write to ", folder.parent_path().string(),
              ": ", c10::utils::str_error(errno));
  std::error_code problem;
  const auto clean_up = c10::make_scope_exit([&] { fs::remove_all(draft, problem); });
  const fs::path made = fs::path(draft) / "made";
  for (std::size_t subject = 0; subject < kMsraCubes.size(); ++subject) {
    for (std::size_t gesture = 0; gesture < kMsraGestures.size(); ++gesture) {
      write_gesture(made / c10::str("P", subject) / kMsraGestures.at(gesture), subject, gesture);
    }
  }
  fs::rename(made, folder, problem);
  TORCH_CHECK(fs::exists(folder / "P0"), "cannot put the frames into ", folder.string(), ": ",
              problem.message());
  return options;
}

class DemoHands : public HandDepth {
 public:
  DemoHands(const DemoHandOptions& options, const trainer::Context& context)
      : HandDepth(rendered(options), context) {}
};

}  // namespace

void add_demo_hands(trainer::Registry& registry) {
  registry.add<DemoHands, DemoHandOptions>(
      "DemoHands", "Renders a toy hand in MSRA's layout, and reads it as vision.HandDepth does.");
}

}  // namespace vision
