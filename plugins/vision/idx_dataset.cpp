#include <torch/torch.h>

#include <array>

#include "../common/batched_dataset.h"
#include "../common/fingerprint.h"
#include "components.h"
#include "idx_file.h"

namespace vision {
namespace {

using trainer::Batch;
using trainer::Random;

struct IdxOptions {
  std::filesystem::path images;
  std::optional<std::filesystem::path> labels;
  std::optional<int64_t> limit;
  std::vector<double> mean = {0};
  std::vector<double> std = {1};
  int64_t crop_padding = 0;
  bool flip = false;

  static void describe(trainer::Args<IdxOptions>& args) {
    using O = IdxOptions;
    args.field("images", &O::images,
               "The IDX file of images, [N, H, W] or [N, H, W, C]. For Fashion-MNIST, run "
               "tools/get-data fashion-mnist, or trainer --get-data fashion-mnist")
        .required()
        .existing();
    args.field("labels", &O::labels, "The IDX file of class numbers, [N].").existing();
    args.field("limit", &O::limit, "Use only this many images, from the start of the file.").min(1);
    args.field("mean", &O::mean,
               "Subtracted from the pixels, which go from 0 to 1. Give one value, or one for each "
               "channel.");
    args.field("std", &O::std,
               "The pixels are divided by this once the mean is subtracted. Give one value, or one "
               "for each channel.")
        .above(0);
    args.field(
            "crop_padding", &O::crop_padding,
            "Pad each side with this many black pixels, and crop back to size at a random place.")
        .min(0)
        .max(4096);
    args.field("flip", &O::flip, "Mirror a random half of the images, left to right.");
  }
};

/// Gives "input", [C, H, W] in float, and "target" if there are labels.
class IdxDataset : public common::BatchedDataset,
                   public trainer::HasClasses,
                   public trainer::HasFingerprint {
 public:
  explicit IdxDataset(IdxOptions options)
      : options_(std::move(options)), images_(read_idx(options_.images)) {
    const std::vector<int64_t>& shape = images_.shape;
    TORCH_CHECK(shape.size() >= 3 && shape[1] > 0 && shape[2] > 0 && shape.back() > 0,
                options_.images.string(), " holds no images: its shape is ",
                c10::IntArrayRef(shape));
    height_ = shape[1];
    width_ = shape[2];
    channels_ = shape.size() == 3 ? 1 : shape[3];
    TORCH_CHECK(channels_ <= kMaxChannels, options_.images.string(), " has ", channels_,
                " channels, and the limit is ", kMaxChannels);
    if (options_.labels) {
      labels_ = read_idx(*options_.labels);
      TORCH_CHECK(labels_.shape == std::vector{shape[0]}, options_.labels->string(),
                  " has the shape ", c10::IntArrayRef(labels_.shape), ", and there are ", shape[0],
                  " images to label");
    }
    make_levels();
  }

  static std::unique_ptr<Dataset> open(const IdxOptions& options,
                                       const std::filesystem::path& file) {
    if (idx_dimensions(file) < 3) {
      return nullptr;
    }
    IdxOptions plain;
    plain.images = file;
    plain.mean = options.mean;
    plain.std = options.std;
    return std::make_unique<IdxDataset>(plain);
  }

  int64_t size() const override {
    return std::min(images_.shape[0], options_.limit.value_or(images_.shape[0]));
  }

  int64_t num_classes() const override {
    return options_.labels
               ? 1 + *std::max_element(labels_.values.begin(), labels_.values.begin() + size())
               : 0;
  }
  std::vector<std::string> class_names() const override { return {}; }

  std::string fingerprint() const override {
    const auto count = static_cast<std::size_t>(size());
    return common::Fingerprint()
        .add(images_.values.data(), count * static_cast<std::size_t>(channels_ * height_ * width_))
        .add(labels_.values.data(), options_.labels ? count : 0)
        .text();
  }

  Batch get_batch(std::span<const int64_t> indices, std::span<Random> randoms) const override {
    const torch::Tensor input = torch::empty({std::ssize(indices), channels_, height_, width_});
    auto* pixels = input.data_ptr<float>();
    const int64_t size = channels_ * height_ * width_;
    at::parallel_for(0, std::ssize(indices), 1 + (kValuesPerThread / size),
                     [&](int64_t first, int64_t end) {
                       for (int64_t row = first; row < end; ++row) {
                         draw(indices.begin()[row], randoms.begin()[row], pixels + (row * size));
                       }
                     });
    Batch batch{{"input", input}};
    if (options_.labels) {
      const torch::Tensor target = torch::empty({std::ssize(indices)}, torch::kLong);
      std::ranges::transform(indices, target.data_ptr<int64_t>(),
                             [&](int64_t index) { return labels_.values.begin()[index]; });
      batch.set("target", target);
    }
    return batch;
  }

 private:
  static constexpr int64_t kMaxChannels = 1024;
  static constexpr int64_t kValuesPerThread = 8192;
  /// What each of a byte's values becomes.
  using Levels = std::array<float, 256>;

  void make_levels() {
    for (const std::vector<double>* values : {&options_.mean, &options_.std}) {
      TORCH_CHECK(values->size() == 1 || std::ssize(*values) == channels_,
                  "mean and std take one value, or ", "one for each of the images' ", channels_,
                  " channels, not ", values->size());
    }
    levels_.resize(static_cast<std::size_t>(channels_));
    for (std::size_t channel = 0; channel < levels_.size(); ++channel) {
      const double mean = options_.mean[channel % options_.mean.size()];
      const double deviation = options_.std[channel % options_.std.size()];
      for (double byte = 0; float& level : levels_[channel]) {
        level = static_cast<float>(((byte++ / 255) - mean) / deviation);
      }
    }
  }

  void draw(int64_t index, Random& random, float* out) const {
    const int64_t down = random.integer_inclusive(-options_.crop_padding, options_.crop_padding);
    const int64_t right = random.integer_inclusive(-options_.crop_padding, options_.crop_padding);
    const bool mirrored = options_.flip && random.chance(0.5);
    const int64_t first = std::max<int64_t>(0, -right);
    const int64_t last = std::min(width_, width_ - right);

    const std::uint8_t* image = images_.values.data() + (index * height_ * width_ * channels_);
    for (const Levels& levels : levels_) {
      std::fill_n(out, height_ * width_, levels[0]);
      for (int64_t y = std::max<int64_t>(0, -down); y < std::min(height_, height_ - down); ++y) {
        float* row = out + (y * width_);
        for (int64_t x = first; x < last; ++x) {
          row[x] = levels[image[(((y + down) * width_) + x + right) * channels_]];
        }
        if (mirrored) {
          std::reverse(row, row + width_);
        }
      }
      out += height_ * width_;
      ++image;
    }
  }

  IdxOptions options_;
  IdxFile images_;
  IdxFile labels_;
  int64_t channels_ = 0;
  int64_t height_ = 0;
  int64_t width_ = 0;
  std::vector<Levels> levels_;
};

}  // namespace

void add_idx_dataset(trainer::Registry& registry) {
  registry.add<IdxDataset, IdxOptions>(
      "Idx", "Images and labels in MNIST's format, gzipped or not, held in memory.");
}

}  // namespace vision
