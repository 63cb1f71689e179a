#include "../common/columns.h"
#include "../common/ignored_class.h"
#include "../common/wrapper.h"
#include "components.h"

namespace standard {
namespace {

using trainer::Batch;
using trainer::Random;

struct MixupOptions {
  trainer::Nested<trainer::Dataset> dataset;
  double mixup_alpha = 0.2;
  double cutmix_alpha = 0;
  double probability = 1;
  std::optional<int64_t> num_classes;

  static void describe(trainer::Args<MixupOptions>& args) {
    using O = MixupOptions;
    args.field("dataset", &O::dataset, "The dataset whose samples are mixed.");
    args.field("mixup_alpha", &O::mixup_alpha,
               "Blend two inputs, with a share from Beta(alpha, alpha). 0 turns this off.")
        .min(0)
        .max(100);
    args.field("cutmix_alpha", &O::cutmix_alpha,
               "Paste a box of one image into another, with a share of the area from Beta(alpha, "
               "alpha). 0 turns this off. With both on, each mixes half of the samples.")
        .min(0)
        .max(100);
    args.field("probability", &O::probability, "The share of the samples that are mixed.")
        .min(0)
        .max(1);
    args.field("num_classes", &O::num_classes,
               "The number of the model's outputs. By default it is the dataset's number of "
               "classes.")
        .min(2);
  }
};

/// The logarithm of a draw from Gamma(shape), by the method of Marsaglia and Tsang. For a small
/// shape, the draw itself would round to zero.
double log_gamma_draw(double shape, Random& random) {
  const double base = shape + (2.0 / 3);
  while (true) {
    const double normal = random.normal();
    const double cube = std::pow(1 + (normal / std::sqrt(9 * base)), 3);
    if (cube > 0 && std::log1p(-random.uniform()) <
                        (normal * normal / 2) + (base * (1 - cube + std::log(cube)))) {
      return std::log(base * cube) + (std::log1p(-random.uniform()) / shape);
    }
  }
}

double beta_draw(double alpha, Random& random) {
  const double first = log_gamma_draw(alpha, random);
  return 1 / (1 + std::exp(log_gamma_draw(alpha, random) - first));
}

/// Pastes a box of about `share` of the area from `other`, and returns the share that it has.
double paste_box(const at::Tensor& image, const at::Tensor& other, double share, Random& random) {
  at::Tensor box = image;
  at::Tensor source = other;
  for (const int64_t dim : {-2, -1}) {
    const int64_t centre = random.integer_inclusive(0, image.size(dim) - 1);
    const int64_t half = std::llround(std::sqrt(share) * static_cast<double>(image.size(dim))) / 2;
    box = box.slice(dim, std::max<int64_t>(centre - half, 0), centre + half);
    source = source.slice(dim, std::max<int64_t>(centre - half, 0), centre + half);
  }
  box.copy_(source);
  return static_cast<double>(box.numel()) / static_cast<double>(image.numel());
}

/// The partner comes from the whole dataset, and not from the batch, so that a sample does not
/// depend on the world size.
class Mixup : public common::Wrapper,
              public trainer::ServesColumns,
              public trainer::ShufflesItself {
 public:
  Mixup(const MixupOptions& options, const trainer::Context& context)
      : Wrapper({&context.create(options.dataset)}), options_(options) {
    TORCH_CHECK(options.mixup_alpha > 0 || options.cutmix_alpha > 0,
                "mixup_alpha or cutmix_alpha must be above 0");
  }

  static std::shared_ptr<Dataset> open(const MixupOptions& options,
                                       const std::filesystem::path& file,
                                       const trainer::Context& context) {
    return context.open(options.dataset, file);
  }

  int64_t size() const override { return parts().front()->size(); }
  bool mixes_samples() const override { return true; }
  int64_t num_classes() const override {
    return options_.num_classes.value_or(
        std::max(Wrapper::num_classes(), std::ssize(class_names())));
  }

  /// A sample counts as what it was before it was mixed.
  at::Tensor column(std::string_view name) const override {
    return name == "target"
               ? common::column_of(*parts().front(), "target", /*unreadable=*/common::kIgnoredClass)
               : common::served_column(*parts().front(), name);
  }

  std::vector<int64_t> shuffled(Random& random) const override {
    return common::own_order(*parts().front(), random);
  }

  /// The classes are known only from here on.
  void set_preprocessing(const std::string& fitted) override {
    Wrapper::set_preprocessing(fitted);
    classes_ = num_classes();
  }

  Batch get(int64_t index, Random& random) const override {
    Batch sample = parts().front()->get(index, random);
    const at::Tensor input = sample["input"].to(at::kFloat, false, /*copy=*/true);
    at::Tensor target = as_reals(sample["target"]);
    const Batch other = random.chance(options_.probability) && !sample.is_skipped()
                            ? parts().front()->get(random.integer_inclusive(0, size() - 1), random)
                            : Batch();
    if (other.contains("input") && !other.is_skipped()) {
      target = target.lerp(as_reals(other["target"]), mix_into(input, other["input"], random));
    }
    sample.set("input", input);
    sample.set("target", target);
    return sample;
  }

 private:
  /// Returns the share that `other` has in the result.
  double mix_into(const at::Tensor& input, const at::Tensor& other, Random& random) const {
    if (input.sizes() != other.sizes() || (options_.cutmix_alpha > 0 && input.dim() < 2)) {
      throw trainer::SetupError(
          c10::str("it needs inputs of one shape, which for cutmix are images, and has got ",
                   input.sizes(), " and ", other.sizes()));
    }
    if (options_.cutmix_alpha > 0 && (options_.mixup_alpha == 0 || random.chance(0.5))) {
      return paste_box(input, other, beta_draw(options_.cutmix_alpha, random), random);
    }
    const double share = beta_draw(options_.mixup_alpha, random);
    input.lerp_(other.to(at::kFloat), share);
    return share;
  }

  /// A class becomes a probability for each class. One that is ignored gives only zeros.
  at::Tensor as_reals(const at::Tensor& target) const {
    if (target.dim() > 1 && !target.is_floating_point()) {
      throw trainer::SetupError("it cannot mix masks; a target must be a class, or reals");
    }
    if (target.is_floating_point() || target.numel() > 1) {
      return target.to(at::kFloat);
    }
    if (target.item<int64_t>() >= classes_) {
      throw trainer::SetupError(c10::str("a sample has the class ", target.item<int64_t>(),
                                         "; set num_classes to the number of the model's outputs"));
    }
    return at::arange(classes_).eq(target).to(at::kFloat);
  }

  MixupOptions options_;
  int64_t classes_ = 0;
};

}  // namespace

void add_mixup(trainer::Registry& registry) {
  registry.add<Mixup, MixupOptions>(
      "Mixup", "Mixes each sample of a dataset with a random other one, by mixup or cutmix.");
}

}  // namespace standard
