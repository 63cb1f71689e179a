#include <torch/torch.h>

#include "../../common/files.h"
#include "../../common/fingerprint.h"
#include "../bad_images.h"
#include "../components.h"
#include "coco.h"

namespace vision {
namespace {

struct KeypointOptions : Warp {
  fs::path annotations;
  fs::path images;
  std::optional<std::vector<double>> depth_range;
  bool count_occluded = true;
  std::string on_bad_image = "skip";

  static void describe(trainer::Args<KeypointOptions>& args) {
    using O = KeypointOptions;
    args.field("annotations", &O::annotations,
               "The JSON file of annotations, in COCO's keypoint format.")
        .required()
        .existing();
    args.field("images", &O::images,
               "The folder to which the annotations' file names are relative.")
        .required()
        .existing();
    args.field(
            "depth_range", &O::depth_range,
            "The raw values of the nearest and the farthest depth. Set this only for depth images.")
        .size(2);
    args.field(
        "count_occluded", &O::count_occluded,
        "Also count the joints that are labelled but hidden, which have COCO's visibility 1.");
    BadImages::describe(args);
    Warp::describe(args);
  }
};

std::array<double, 4> box_of(const Image& image) {
  return {0, 0, static_cast<double>(image.pixels.size(2)),
          static_cast<double>(image.pixels.size(1))};
}

trainer::Batch cut_out(const KeypointOptions& options, const Image& image, const Figure& figure,
                       trainer::Random& random) {
  const torch::Tensor values = image.pixels.to(torch::kFloat);
  // For depth, the nearest is 1; the farthest, and a sensor's 0 for no reading, are 0.
  const auto& range = options.depth_range;
  return options.apply(
      range
          ? ((range->back() - values) / (range->back() - range->front())).clamp(0, 1) * values.ne(0)
          : values / image.white,
      figure, random);
}

/// For --predict, a whole image is one figure.
class WholeImage : public trainer::Dataset {
 public:
  WholeImage(KeypointOptions options, const fs::path& file)
      : options_(std::move(options)), image_(read_image(file)) {
    options_.rotation = options_.scale = 0;
  }

  int64_t size() const override { return 1; }
  trainer::Batch get(int64_t /*index*/, trainer::Random& random) const override {
    return cut_out(options_, image_, {.box = box_of(image_), .keypoints = {}}, random);
  }

 private:
  KeypointOptions options_;
  Image image_;
};

/// A sample for each annotated figure.
class Keypoints : public trainer::Dataset, public trainer::HasFingerprint {
 public:
  Keypoints(const KeypointOptions& options, const trainer::Context& context)
      : options_(options),
        bad_images_(options.on_bad_image, context),
        entries_(read_coco(options.annotations, options.count_occluded, context)) {
    options.check();
    TORCH_CHECK(!options.depth_range || options.depth_range->front() < options.depth_range->back(),
                "depth_range must have the nearest first");
    std::vector<std::string> missing;
    for (const CocoFigure& entry : entries_) {
      if (!fs::exists(file_of(entry))) {
        missing.push_back(file_of(entry));
      }
    }
    TORCH_CHECK(missing.empty(), "these images do not exist:", common::as_lines(missing));
  }

  static std::unique_ptr<Dataset> open(const KeypointOptions& options, const fs::path& file) {
    return has_image_extension(file.native()) ? std::make_unique<WholeImage>(options, file)
                                              : nullptr;
  }

  int64_t size() const override { return std::ssize(entries_); }

  std::string fingerprint() const override {
    common::Fingerprint result;
    for (const CocoFigure& entry : entries_) {
      const auto& [box, keypoints] = entry.figure;
      result.add(box.data(), sizeof box).add(keypoints.data(), keypoints.size() * sizeof(float));
    }
    return result.add_files(entries_.size(), [&](std::size_t at) { return file_of(entries_[at]); })
        .text();
  }

  trainer::Batch get(int64_t index, trainer::Random& random) const override {
    const CocoFigure& entry = entries_.begin()[index];
    try {
      return cut_out(options_, annotated_image(entry), entry.figure, random);
    } catch (const BadImage& problem) {
      bad_images_.report(problem);
    }
    Figure unlabelled = entry.figure;
    std::ranges::fill(unlabelled.keypoints, 0);
    trainer::Batch stand_in = options_.apply(torch::zeros({1, 1, 1}), unlabelled, random);
    stand_in.mark_skipped();
    return stand_in;
  }

 private:
  std::string file_of(const CocoFigure& entry) const { return options_.images / entry.file_name; }

  /// The image as its annotator saw it, as far as the size in the annotations tells.
  Image annotated_image(const CocoFigure& entry) const {
    const std::string file = file_of(entry);
    Image image = read_image(file);
    const auto has_stated_size = [&](const Image& candidate) {
      return candidate.pixels.size(2) == entry.width && candidate.pixels.size(1) == entry.height;
    };
    const bool is_stated = entry.width > 0 && entry.height > 0;
    if (const Image stored = image.as_stored();
        image.orientation != 1 && has_stated_size(stored) != has_stated_size(image)) {
      image = has_stated_size(stored) ? stored : image;
    } else if (image.orientation != 1) {
      bad_images_.warn(file +
                       " is turned or mirrored as its EXIF orientation says; if it was annotated "
                       "as it is stored, its joints are wrong, so remove that tag");
    }
    if (is_stated && !has_stated_size(image)) {
      bad_images_.warn(
          c10::str(file, " has ", image.pixels.size(2), " x ", image.pixels.size(1),
                   " pixels, and the annotations are for ", entry.width, " x ", entry.height,
                   "; if it was resized after it was annotated, its joints are wrong"));
    }
    if (!has_joint_in(entry.figure, box_of(image))) {
      throw BadImage(c10::str("all joints of annotations[", entry.number, "] lie outside ", file));
    }
    return image;
  }

  KeypointOptions options_;
  BadImages bad_images_;
  std::vector<CocoFigure> entries_;
};

}  // namespace

void add_keypoints(trainer::Registry& registry) {
  registry.add<Keypoints, KeypointOptions>(
      "Keypoints", "Figures in colour or depth images, from a COCO-style keypoint file.");
}

}  // namespace vision
