#include <torch/torch.h>

#include "../common/files.h"
#include "../common/fingerprint.h"
#include "bad_images.h"
#include "components.h"
#include "one_image.h"
#include "transform.h"

namespace vision {
namespace {

using torch::Tensor;
using trainer::Batch;
using trainer::Random;

/// A target that counts for nothing, as in std.cross_entropy and std.IoU.
constexpr int64_t kIgnoredPixel = -100;

struct SegmentationOptions : Normalization {
  fs::path images;
  fs::path masks;
  std::string mask_suffix;
  int64_t num_classes = 2;
  std::vector<int64_t> mask_values;
  std::vector<int64_t> ignore_values;
  int64_t size = 256;
  std::optional<double> min_crop_area;
  bool flip = false;
  double color_jitter = 0;
  std::string on_bad_image = "skip";

  static void describe(trainer::Args<SegmentationOptions>& args) {
    using O = SegmentationOptions;
    args.field("images", &O::images, "The folder of the images.").required().existing();
    args.field("masks", &O::masks,
               "The folder of the masks. Each has its image's path and name, with any extension.")
        .required()
        .existing();
    args.field(
        "mask_suffix", &O::mask_suffix,
        "What a mask's name has before its extension, and its image's lacks, such as \"_mask\".");
    args.field("num_classes", &O::num_classes, "The number of classes, with the background.")
        .min(2)
        .max(65536);
    args.field("mask_values", &O::mask_values,
               "The mask's value for each class, such as [0, 255], or colours such as 0xFF0000. By "
               "default a grey value, or a number in a PNG's palette, is the class.")
        .min(0);
    args.field("ignore_values", &O::ignore_values,
               "The mask's values for pixels that no loss or score counts, such as [255].")
        .min(0);
    args.field("size", &O::size, "The height and width to which images and masks are stretched.")
        .min(1)
        .max(16384);
    args.field("min_crop_area", &O::min_crop_area,
               "First crop a random part of both, with at least this share of their area.")
        .above(0)
        .max(1);
    args.field("flip", &O::flip, "Mirror a random half of the pairs, left to right.");
    args.field(
            "color_jitter", &O::color_jitter,
            "Vary the image's brightness, contrast and saturation at random, by up to this share.")
        .min(0)
        .max(1);
    Normalization::describe(args);
    BadImages::describe(args);
  }

  Tensor input_from(const Tensor& pixels, double white, double jitter, Random& random) const {
    const Tensor unit = resized(pixels, size, size).to(torch::kFloat) / white;
    return normalize(jitter > 0 ? jittered(unit, jitter, random) : unit);
  }
};

/// The images below a folder, by their path in it without the extension.
std::map<std::string, std::string> by_stem(const fs::path& folder,
                                           const trainer::Context& context) {
  common::Listing listing(has_image_extension);
  std::map<std::string, std::string> files;
  for (const std::string& file : listing.data_in(common::FolderWalk(folder))) {
    const auto [place, is_new] =
        files.emplace(fs::path(file).lexically_relative(folder).replace_extension(), file);
    TORCH_CHECK(is_new, place->second, " and ", file,
                " have the same name, so a pair is not clear");
  }
  listing.report(context, "only JPEG, PNG, BMP, WebP and TIFF files are read");
  return files;
}

/// Gives "input", and as "target" the class of each pixel.
class Segmentation : public trainer::Dataset,
                     public trainer::HasClasses,
                     public trainer::HasFingerprint {
 public:
  Segmentation(SegmentationOptions options, const trainer::Context& context)
      : options_(std::move(options)), bad_images_(options_.on_bad_image, context) {
    options_.check();
    TORCH_CHECK(
        options_.mask_values.empty() || std::ssize(options_.mask_values) == options_.num_classes,
        "mask_values has ", options_.mask_values.size(), " values, and num_classes is ",
        options_.num_classes);
    const bool share_folder = fs::equivalent(options_.images, options_.masks);
    TORCH_CHECK(!share_folder || !options_.mask_suffix.empty(),
                "images and masks are one folder, so mask_suffix must tell them apart");
    const auto masks = by_stem(options_.masks, context);
    for (const auto& [stem, image] : share_folder ? masks : by_stem(options_.images, context)) {
      if (share_folder && stem.ends_with(options_.mask_suffix)) {
        continue;
      }
      const auto mask = masks.find(stem + options_.mask_suffix);
      TORCH_CHECK(mask != masks.end(), image, " has no mask ", (options_.masks / stem).string(),
                  options_.mask_suffix, ".*");
      pairs_.emplace_back(image, mask->second);
    }
    // Masks that are coded in another way than the config says should show before the first step.
    constexpr int64_t kTried = 16;
    for (int64_t index = 0; index < std::ssize(pairs_);
         index += 1 + (std::ssize(pairs_) / kTried)) {
      try {
        read_pair(index);
      } catch (const BadImage& problem) {
        bad_images_.report(problem);
      }
    }
  }

  static std::unique_ptr<Dataset> open(const SegmentationOptions& options, const fs::path& file) {
    if (!has_image_extension(file.native())) {
      return nullptr;
    }
    const Image image = read_image(file);
    Random unused{0};
    return std::make_unique<OneImage>(options.input_from(image.pixels, image.white, 0, unused));
  }

  int64_t size() const override { return std::ssize(pairs_); }
  int64_t num_classes() const override { return options_.num_classes; }
  std::vector<std::string> class_names() const override { return {}; }

  std::string fingerprint() const override {
    return common::Fingerprint()
        .add_files(pairs_.size(), [&](std::size_t at) { return pairs_[at].first; })
        .add_files(pairs_.size(), [&](std::size_t at) { return pairs_[at].second; })
        .text();
  }

  /// A black image, whose pixels are all ignored, stands in for a bad pair.
  Batch get(int64_t index, Random& random) const override {
    try {
      const auto [image, classes] = read_pair(index);
      return augmented(image, classes, random);
    } catch (const BadImage& problem) {
      bad_images_.report(problem);
      Batch sample = augmented({.pixels = torch::zeros({1, 1, 1}, torch::kByte)},
                               torch::full({1, 1, 1}, kIgnoredPixel), random);
      sample.mark_skipped();
      return sample;
    }
  }

 private:
  std::pair<Image, Tensor> read_pair(int64_t index) const {
    const auto& [image_file, mask_file] = pairs_.begin()[index];
    const Image image = read_image(image_file);
    const Tensor mask =
        read_image(mask_file, /*keeps_indices=*/!names_colours()).pixels.to(torch::kLong);
    TORCH_CHECK(mask.sizes().slice(1) == image.pixels.sizes().slice(1), image_file, " has ",
                image.pixels.size(2), " x ", image.pixels.size(1), " pixels, and its mask ",
                mask.size(2), " x ", mask.size(1),
                image.orientation > 1 ? "; the image's EXIF data turns it" : "");
    return {image, classes_in(mask, mask_file).unsqueeze(0)};
  }

  bool names_colours() const {
    return std::ranges::any_of(options_.mask_values,
                               [](int64_t value) { return value > UINT16_MAX; });
  }

  Tensor classes_in(const Tensor& mask, const std::string& file) const {
    const bool is_colour =
        mask.size(0) == 3 && (names_colours() || !mask.equal(mask[0].expand_as(mask)));
    const Tensor values = is_colour ? (mask[0] * 65536) + (mask[1] * 256) + mask[2] : mask[0];
    Tensor classes = options_.mask_values.empty()
                         ? values.masked_fill(values >= options_.num_classes, -1)
                         : torch::full_like(values, -1);
    for (int64_t number = 0; const int64_t value : options_.mask_values) {
      classes.masked_fill_(values == value, number++);
    }
    for (const int64_t value : options_.ignore_values) {
      classes.masked_fill_(values == value, kIgnoredPixel);
    }
    const Tensor unknown = values.masked_select(classes == -1);
    TORCH_CHECK(unknown.numel() == 0, file, " has the ", is_colour ? "colour 0x" : "value ",
                is_colour ? std::hex : std::dec, unknown[0].item<int64_t>(), std::dec,
                ", which is none of the ", options_.num_classes,
                " classes\nset num_classes, or list it in mask_values or in ignore_values");
    return classes;
  }

  Batch augmented(const Image& image, Tensor classes, Random& random) const {
    Tensor pixels = image.pixels;
    if (options_.min_crop_area) {
      Random same = random;
      classes = random_crop(classes, *options_.min_crop_area, same);
      pixels = random_crop(pixels, *options_.min_crop_area, random);
    }
    if (options_.flip && random.chance(0.5)) {
      pixels = pixels.flip(2);
      classes = classes.flip(2);
    }
    const Tensor target = at::_upsample_nearest_exact2d(classes.unsqueeze(0).to(torch::kFloat),
                                                        {options_.size, options_.size});
    return {{"input", options_.input_from(pixels, image.white, options_.color_jitter, random)},
            {"target", target[0][0].to(torch::kLong)}};
  }

  SegmentationOptions options_;
  BadImages bad_images_;
  std::vector<std::pair<std::string, std::string>> pairs_;
};

}  // namespace

void add_segmentation(trainer::Registry& registry) {
  registry.add<Segmentation, SegmentationOptions>(
      "Segmentation", "Pairs of an image and a mask, which gives each pixel's class.");
}

}  // namespace vision
