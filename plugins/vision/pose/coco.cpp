#include "coco.h"

#include <torch/torch.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "../../common/file_type.h"
#include "../../common/files.h"

namespace vision {
namespace {

using Json = nlohmann::json;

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
  // For a figure without a box, tools write an empty list, a null, or four zeros.
  if (const Json box = annotation.value("bbox", Json());
      !box.empty() && box != Json::array({0, 0, 0, 0})) {
    TORCH_CHECK(box.is_array() && box.size() == 4 && box[2] >= 0 && box[3] >= 0, "its bbox is ",
                box.dump(), ", and must be left, top, width and height");
    figure.box = box;
  }
  return figure;
}

std::map<Json, CocoFigure> images_by_id(const Json& images) {
  std::map<Json, CocoFigure> found;
  for (const Json& image : images) {
    const auto side = [&](const char* key) {
      return image.value(key, Json()).is_number() ? image[key].get<int64_t>() : 0;
    };
    const CocoFigure entry{.file_name = image.at("file_name"),
                           .width = side("width"),
                           .height = side("height"),
                           .figure = {}};
    const std::string& first = found.emplace(image.at("id"), entry).first->second.file_name;
    TORCH_CHECK(
        first == entry.file_name, "the images ", first, " and ", entry.file_name,
        " both have the id ", image["id"].dump(),
        ", so their annotations cannot be told apart; when joining files, number the images "
        "anew");
  }
  return found;
}

std::vector<CocoFigure> parse_coco(const fs::path& file, bool count_occluded) {
  std::vector<CocoFigure> entries;
  std::string place;
  try {
    const Json root = Json::parse(std::ifstream(file));
    const auto images = images_by_id(root.at("images"));
    for (int64_t number = -1; const Json& annotation : root.at("annotations")) {
      place = c10::str(", annotations[", ++number, "]");
      if (auto figure = read_figure(annotation, count_occluded)) {
        TORCH_CHECK(images.contains(annotation.at("image_id")), "no image has its image_id");
        const std::size_t numbers =
            (entries.empty() ? *figure : entries[0].figure).keypoints.size();
        TORCH_CHECK(figure->keypoints.size() == numbers, "it has ", figure->keypoints.size() / 3,
                    " joints, and those before it ", numbers / 3);
        CocoFigure& entry = entries.emplace_back(images.at(annotation["image_id"]));
        entry.number = number;
        entry.figure = std::move(*figure);
      }
    }
  } catch (const c10::Error& problem) {
    throw std::runtime_error(c10::str(file.string(), place, ": ", problem.msg()));
  } catch (const Json::exception& problem) {
    throw std::runtime_error(c10::str(file.string(), place, " is not in COCO's keypoint format: ",
                                      problem.what(), common::real_type_of(file)));
  }
  return entries;
}

bool has_only_fractions(const Figure& figure) {
  for (auto joint = figure.keypoints.begin(); joint != figure.keypoints.end(); joint += 3) {
    if (joint[2] > 0 && std::max(joint[0], joint[1]) > 1) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool has_joint_in(const Figure& figure, const std::array<double, 4>& box) {
  const auto& [left, top, width, height] = box;
  for (auto joint = figure.keypoints.begin(); joint != figure.keypoints.end(); joint += 3) {
    if (joint[2] > 0 && joint[0] >= left && joint[0] <= left + width && joint[1] >= top &&
        joint[1] <= top + height) {
      return true;
    }
  }
  return false;
}

std::vector<CocoFigure> read_coco(const fs::path& file, bool count_occluded,
                                  const trainer::Context& context) {
  std::vector<CocoFigure> entries = parse_coco(file, count_occluded);
  const auto warn_of = [&](const char* fault, const auto& has_fault) {
    if (const auto count = std::ranges::count_if(entries, has_fault); count > 0) {
      common::warn_once(
          context,
          c10::str(count, " of ", entries.size(), " figures ", fault, "; the first is annotations[",
                   std::ranges::find_if(entries, has_fault)->number, "] of ", file.string()));
    }
  };
  warn_of("have no joint in their bbox, which must be left, top, width and height, in pixels",
          [](const CocoFigure& entry) { return !has_joint_in(entry.figure, entry.figure.box); });
  warn_of("have no joint past x = 1 and y = 1, and joints must be in pixels, not in fractions",
          [](const CocoFigure& entry) { return has_only_fractions(entry.figure); });
  warn_of("lie outside the width and height of their image", [](const CocoFigure& entry) {
    return entry.width > 0 && entry.height > 0 &&
           !has_joint_in(entry.figure, {0, 0, static_cast<double>(entry.width),
                                        static_cast<double>(entry.height)});
  });
  return entries;
}

}  // namespace vision
