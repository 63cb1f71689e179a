#include <zlib.h>

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// One image, with a red dot on the first joint and a green one on the second. The third joint is
/// unlabelled, and the fourth is far outside the box.
class Pose : public EndToEnd {
 protected:
  Pose() {
    write("base.toml", R"([train_dataset]
path = "vision.Keypoints"
args = { annotations = "people.json", images = ".", size = 48, margin = 1.5 }

[model]
path = "vision.Hourglass"
args = { joints = 4, width = 8, depth = 2 }

[loss_function]
path = "probe.Tap"
args.loss.path = "vision.joint_loss"
)");
    const at::Tensor image = at::zeros({3, 60, 90});
    image[0].slice(0, 19, 23).slice(1, 38, 42).fill_(1);
    image[1].slice(0, 33, 37).slice(1, 53, 57).fill_(1);
    write("dots.png", png_of(image));
    annotate(16);
  }

  static Json figure() {
    return Json::parse(
        R"({"image_id": 7, "bbox": [30, 15, 32, 24], "keypoints": [40, 21, 2, 55, 35, 1, 0, 0, 0, 2, 58, 2]})");
  }

  static void annotate(std::size_t copies, const std::vector<Json>& more = {}) {
    std::vector<Json> all(copies, figure());
    all.insert(all.end(), more.begin(), more.end());
    write("people.json",
          Json{{"images", {{{"id", 7}, {"file_name", "dots.png"}}}}, {"annotations", all}}.dump());
  }
};

TEST_F(Pose, RotationAndScaleMoveTheJointsWithTheImage) {
  train("run", set({"train_dataset.args={ rotation = 180, scale = 0.3 }"}));
  const TensorMap batch = tapped("run");
  const at::Tensor dots = batch.at("input").slice(1, 0, 2);
  const at::Tensor centres = ((2 * at::arange(48)) + 1) / 48 - 1;
  const at::Tensor found =
      at::stack({(dots.sum(2) * centres).sum(2), (dots.sum(3) * centres).sum(2)}, 2) /
      dots.sum({2, 3}).unsqueeze(2);
  const at::Tensor joints = batch.at("joints").slice(1, 0, 2);
  EXPECT_LT((found - joints).abs().max().item<double>(), 0.01);
  EXPECT_GT(joints.std(0).min().item<double>(), 0.1);
  EXPECT_TRUE(batch.at("visible").equal((at::arange(4) < 2).expand({16, 4})));
}

TEST_F(Pose, TheLossCountsVisibleJointsAndTheErrorLabelledOnes) {
  const Words flags =
      set({"validation_dataset={ path = 'vision.Keypoints', args = { annotations = 'people.json', "
           "images = '.', size = 48, count_occluded = false } }",
           "metrics.error.path=vision.JointError"});
  train("run", flags);
  const TensorMap batch = tapped("run");
  const at::Tensor errors =
      (batch.at("stages") - batch.at("joints").unsqueeze(1)).slice(2, 0, 2).abs();
  EXPECT_NEAR(metrics("run", "train").at(0)["loss"], errors.mean().item<double>(), 1e-6);
  // The square is 48 pixels wide, around (46, 27).
  EXPECT_TRUE(
      batch.at("output").allclose((24 * batch.at("stages").select(1, -1)) + at::tensor({46, 27})));

  // An untrained model's maps are nearly flat, so it guesses the middle.
  EXPECT_NEAR(summary("run")["scores"]["error"], (std::hypot(6, 6) + std::hypot(44, 31)) / 2, 0.5);
  train("out", flags + Words{"-P", "run", "--predict", "dots.png"});
  EXPECT_NEAR(read_lines("out/dots.jsonl").at(0)["output"][3][0], 45, 1);
}

TEST_F(Pose, DepthIsScaledToItsRange) {
  write("dots.png",
        png_of((at::arange(60).unsqueeze(1).expand({60, 90}).ge(27) * 50).to(at::kByte)));
  train("run", set({"train_dataset.args={ channels = 1, depth_range = [20, 120] }",
                    "model.args.in_channels=1"}));
  const at::Tensor column = tapped("run").at("input")[0][0].select(1, 0);
  EXPECT_TRUE(column.allclose(at::arange(48).ge(24) * 0.7, 0, 1e-4)) << column;
}

TEST_F(Pose, MistakesInTheAnnotationsAreNamed) {
  const auto changed = [](const char* text) {
    Json annotation = figure();
    annotation.update(Json::parse(text));
    return annotation;
  };
  annotate(2, {changed(R"({"keypoints": [0, 0, 0]})"), changed(R"({"iscrowd": 1})")});
  EXPECT_THAT(train("run").out, has("2 training samples"));
  EXPECT_THAT(failure(2, "few", Words{"--dry-run"} + set({"model.args.joints=3"})),
              has("finds 3 joints", "has 4"));
  for (const auto& [change, words] :
       {std::pair{R"({"keypoints": [1, 1, 2]})", "it has 1 joints"},
        {R"({"keypoints": [1, 1]})", "x, y and a flag"},
        {R"({"image_id": 8})", "no image has its image_id"},
        {R"({"bbox": "wide"})", "must be left, top, width and height"},
        {R"({"keypoints": "many"})", "COCO's keypoint format"}}) {
    annotate(1, {changed(change)});
    EXPECT_THAT(failure(2, "bad", {}), has("people.json, annotations[1]", words));
  }
  annotate(1, {changed(R"({"bbox": [0.3, 0.2, 0.4, 0.4]})")});
  write("dots.png", "damaged");
  EXPECT_THAT(failure(1, "warned", {}), has("1 of 2 figures have no joint in their bbox",
                                            "dots.png cannot be read", "2 of 2 samples"));
  EXPECT_FALSE(tapped("warned").at("visible").any().item<bool>());
  fs::remove("dots.png");
  EXPECT_THAT(failure(2, "bad", {}), has("do not exist", "dots.png"));
}

TEST_F(Pose, AnnotationsAreCheckedAgainstTheirImages) {
  const auto attempt_with = [](const Json& images, const Json& changes) {
    Json second = figure();
    second.update(changes);
    write("people.json", Json{{"images", images}, {"annotations", {figure(), second}}}.dump());
    fs::remove_all("run");
    return attempt("run");
  };
  const auto image = [](int width, int height, const std::string& name = "dots.png") {
    return Json{{"id", 7}, {"file_name", name}, {"width", width}, {"height", height}};
  };
  const Json right = Json::array({image(90, 60)});
  for (const Json& box : {Json::array(), Json(), Json::array({0, 0, 0, 0})}) {
    EXPECT_EQ(attempt_with(right, {{"bbox", box}}).err, "");
    EXPECT_TRUE(tapped("run").at("visible").select(1, 3).any().item<bool>()) << box;
  }
  EXPECT_THAT(attempt_with(right, {{"bbox", {1, 2, 3}}}).err,
              has("annotations[1]", "bbox is [1,2,3]"));
  EXPECT_THAT(
      attempt_with(right, {{"keypoints", {0.4, 0.3, 2, 0.5, 0.5, 2, 0, 0, 0, 0, 0, 0}}}).err,
      has("not in fractions", "annotations[1]"));
  EXPECT_THAT(attempt_with(right, {{"keypoints", {400, 21, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0}}}).err,
              has("joints of annotations[1] lie outside", "skipped"));
  EXPECT_EQ(summary("run")["samples"], 1);
  const Json same = Json::object();
  EXPECT_THAT(attempt_with(Json::array({image(180, 120)}), same).err,
              has("dots.png has 90 x 60 pixels", "180 x 120"));
  EXPECT_EQ(attempt_with({image(90, 60), image(90, 60)}, same).err, "");
  EXPECT_THAT(attempt_with({image(90, 60), image(90, 60, "other.png")}, same).err,
              has("both have the id 7"));
}

TEST_F(Pose, TheStatedSizeDecidesWhetherAnImageIsTurned) {
  const auto input = [](int width, int height) {
    const Json image = {{"id", 7}, {"file_name", "dots.png"}, {"width", width}, {"height", height}};
    write("people.json",
          Json{{"images", Json::array({image})}, {"annotations", Json::array({figure()})}}.dump());
    fs::remove_all("run");
    train("run");
    return tapped("run").at("input");
  };
  const at::Tensor plain = input(90, 60);
  // An eXIf chunk with the orientation 6, after the 33 bytes of PNG's header.
  const std::string exif("eXIfMM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0", 30);
  const uint32_t crc = __builtin_bswap32(
      static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(exif.data()), exif.size())));
  write("dots.png", read("dots.png")
                        .insert(33, std::string("\0\0\0\x1A", 4) + exif +
                                        std::string(reinterpret_cast<const char*>(&crc), 4)));
  EXPECT_TRUE(input(90, 60).equal(plain));
  EXPECT_FALSE(input(60, 90).equal(plain));
  input(0, 0);
  EXPECT_THAT(read("run/logs/rank0.log"), has("dots.png is turned or mirrored"));
}

}  // namespace
}  // namespace trainer::test
