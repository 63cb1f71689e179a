#pragma once

#include <trainer/dataset.h>

#include "../bad_images.h"
#include "hand_sets.h"

namespace vision {

/// `[msra]`. The training and the validation set both read it, so they cannot share a subject.
struct MsraFold {
  int64_t test_subject = 0;

  static void describe(trainer::Args<MsraFold>& args);
};

struct HandDepthOptions : CubeCrop {
  std::string layout = "msra";
  fs::path folder;
  std::string part = "auto";
  std::string center = "auto";
  std::optional<fs::path> center_file;
  std::optional<double> max_depth;
  std::optional<double> cube;
  std::optional<std::vector<double>> camera;
  bool rotated_copies = false;
  bool allow_missing_frames = false;
  std::string on_bad_image = "skip";
  MsraFold msra;

  static void describe(trainer::Args<HandDepthOptions>& args);

  /// What vision.DemoHands has too.
  template <class Options>
  static void describe_shared(trainer::Args<Options>& args) {
    args.field("part", &HandDepthOptions::part,
               "The frames that this dataset gives. With auto, they are the training frames under "
               "[train_dataset], and elsewhere the test frames.")
        .choices({"auto", "train", "test"});
    CubeCrop::describe(args);
    args.section("msra", &HandDepthOptions::msra, "How the MSRA hand dataset is split.");
  }
};

/// A sample has what CubeCrop::apply gives, and "cube", its side in mm; "camera", as fx, fy, u0 and
/// v0; "frame", as its number and the number of frames; and "frame_joints", if there are labels.
class HandDepth : public trainer::Dataset, public trainer::HasFingerprint {
 public:
  HandDepth(const HandDepthOptions& options, const trainer::Context& context);
  /// The frames of a label file, or one frame.
  HandDepth(HandDepthOptions options, const fs::path& file);
  static std::unique_ptr<Dataset> open(const HandDepthOptions& options, const fs::path& file);

  int64_t size() const override { return std::ssize(frames_.files); }
  trainer::Batch get(int64_t index, trainer::Random& random) const override;
  std::string fingerprint() const override;

 private:
  Camera camera() const;
  void add_msra_subject(int64_t subject, const trainer::Context& context);
  void read_centers(const fs::path& nyu_labels);
  void check_frames() const;
  at::Tensor read_frame(int64_t index) const;
  at::Tensor joints_of(int64_t index) const;
  FramePoint center_of(int64_t index, const at::Tensor& frame) const;

  HandDepthOptions options_;
  const HandSet* set_;
  BadImages bad_images_;
  HandFrames frames_;
  /// u, v and d of each frame, if they come from a file.
  std::vector<double> centers_;
};

}  // namespace vision
