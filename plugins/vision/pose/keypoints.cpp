#include <torch/torch.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "../../common/files.h"
#include "../bad_images.h"
#include "../components.h"
#include "warp.h"

namespace vision {
namespace {

using Json = nlohmann::json;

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

struct Entry {
  std::string file;
  /// Without a box, the figure fills the image.
  std::optional<Figure> figure;
};

/// The figure of one annotation, if it has a joint to count.
std::optional<Figure> read_figure(const Json& annotation, bool count_occluded) {
  Figure figure{.keypoints = annotation.value("keypoints", std::vector<float>{})};
  TORCH_CHECK(figure.keypoints.size() % 3 == 0,
              "keypoints must have x, y and a flag for each joint");
  const torch::Tensor rows =
      torch::from_blob(figure.keypoints.data(), {std::ssize(figure.keypoints) / 3, 3});
  TORCH_CHECK(rows.isfinite().all().item<bool>(), "keypoints has a number that is too large");
  const torch::Tensor labelled = rows.slice(1, 0, 2).index({rows.select(1, 2) > 0});
  rows.select(1, 2).masked_fill_(rows.select(1, 2) < (count_occluded ? 1 : 2), 0);
  if (!rows.select(1, 2).any().item<bool>() || annotation.value("iscrowd", Json(0)) == 1) {
    return std::nullopt;
  }
  const torch::Tensor around =
      torch::cat({labelled.amin(0), labelled.amax(0) - labelled.amin(0)}).to(torch::kDouble);
  std::copy_n(around.const_data_ptr<double>(), 4, figure.box.begin());
  figure.box = annotation.value("bbox", figure.box);
  return figure;
}

std::vector<Entry> read_annotations(const KeypointOptions& options) {
  std::vector<Entry> entries;
  std::string place;
  try {
    const Json root = Json::parse(std::ifstream(options.annotations));
    std::map<Json, std::string> files;
    for (const Json& image : root.at("images")) {
      files[image.at("id")] = image.at("file_name").get<std::string>();
    }
    std::size_t numbers = 0;
    for (int64_t index = 0; const Json& annotation : root.at("annotations")) {
      place = c10::str(", annotations[", index++, "]");
      if (auto figure = read_figure(annotation, options.count_occluded)) {
        TORCH_CHECK(files.contains(annotation.at("image_id")), "no image has its image_id");
        TORCH_CHECK(entries.empty() || figure->keypoints.size() == numbers, "it has ",
                    figure->keypoints.size() / 3, " joints, and those before it ", numbers / 3);
        numbers = figure->keypoints.size();
        entries.push_back(
            {.file = options.images / files[annotation["image_id"]], .figure = std::move(figure)});
      }
    }
  } catch (const c10::Error& problem) {
    throw std::runtime_error(c10::str(options.annotations.string(), place, ": ", problem.msg()));
  } catch (const Json::exception& problem) {
    throw std::runtime_error(c10::str(options.annotations.string(), place,
                                      " is not in COCO's keypoint format: ", problem.what()));
  }
  return entries;
}

bool box_has_a_joint(const Figure& figure) {
  const auto& [left, top, width, height] = figure.box;
  for (auto joint = figure.keypoints.begin(); joint != figure.keypoints.end(); joint += 3) {
    if (joint[2] > 0 && joint[0] >= left && joint[0] <= left + width && joint[1] >= top &&
        joint[1] <= top + height) {
      return true;
    }
  }
  return false;
}

/// A sample for each annotated figure.
class Keypoints : public trainer::Dataset {
 public:
  Keypoints(const KeypointOptions& options, const trainer::Context& context)
      : options_(options),
        bad_images_(options.on_bad_image, context),
        entries_(read_annotations(options)) {
    options.check();
    TORCH_CHECK(!options.depth_range || options.depth_range->front() < options.depth_range->back(),
                "depth_range must have the nearest first");
    std::vector<std::string> missing;
    int64_t astray = 0;
    for (const Entry& entry : entries_) {
      if (!fs::exists(entry.file)) {
        missing.push_back(entry.file);
      }
      astray += box_has_a_joint(entry.figure.value()) ? 0 : 1;
    }
    TORCH_CHECK(missing.empty(), "these images do not exist:", common::as_lines(missing));
    if (astray > 0 && context.rank() == 0) {
      context.warn(c10::str(astray, " of ", size(),
                            " figures have no joint in their bbox, which must be left, top, width "
                            "and height, in pixels"));
    }
  }

  /// One whole image, for --predict.
  Keypoints(KeypointOptions options, const fs::path& file)
      : options_(std::move(options)), entries_{{.file = file, .figure = {}}} {
    options_.rotation = options_.scale = 0;
  }

  static std::unique_ptr<Dataset> open(const KeypointOptions& options, const fs::path& file) {
    return has_image_extension(file) ? std::make_unique<Keypoints>(options, file) : nullptr;
  }

  int64_t size() const override { return std::ssize(entries_); }

  trainer::Batch get(int64_t index, trainer::Random& random) const override {
    const Entry& entry = entries_.begin()[index];
    Image image;
    try {
      image = read_image(entry.file);
    } catch (const BadImage& problem) {
      bad_images_.report(problem);
      Figure unlabelled = entry.figure.value();
      std::ranges::fill(unlabelled.keypoints, 0);
      return options_.apply(torch::zeros({1, 1, 1}), unlabelled, random);
    }
    const Figure whole{.box = {0, 0, static_cast<double>(image.pixels.size(2)),
                               static_cast<double>(image.pixels.size(1))},
                       .keypoints = {}};
    return options_.apply(to_unit(image), entry.figure.value_or(whole), random);
  }

 private:
  /// For depth, the nearest is 1; the farthest, and a sensor's 0 for no reading, are 0.
  torch::Tensor to_unit(const Image& image) const {
    const torch::Tensor values = image.pixels.to(torch::kFloat);
    if (const auto& range = options_.depth_range) {
      return ((range->back() - values) / (range->back() - range->front())).clamp(0, 1) *
             values.ne(0);
    }
    return values / image.white;
  }

  KeypointOptions options_;
  BadImages bad_images_;
  std::vector<Entry> entries_;
};

}  // namespace

void add_keypoints(trainer::Registry& registry) {
  registry.add<Keypoints, KeypointOptions>(
      "Keypoints", "Figures in colour or depth images, from a COCO-style keypoint file.");
}

}  // namespace vision
