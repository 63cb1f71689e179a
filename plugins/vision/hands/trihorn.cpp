// Rezaei, Rastgoo and Athitsos: "TriHorn-Net: a model for accurate depth-based 3D hand pose
// estimation", 2023. The tensors have the names that its checkpoints have.

#include <torch/torch.h>

#include "../components.h"

namespace vision {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

constexpr int64_t kHourglassLevels = 4;

struct TriHornOptions {
  int64_t joints = 14;
  int64_t size = 128;
  int64_t width = 256;

  static void describe(trainer::Args<TriHornOptions>& args) {
    using O = TriHornOptions;
    args.field("joints", &O::joints,
               "The number of joints: 14 for NYU, 16 for ICVL and 21 for MSRA.")
        .min(1);
    args.field("size", &O::size,
               "The height and width of the depth crop, in pixels. It is a multiple of 32.")
        .min(32)
        .max(4096);
    args.field("width", &O::width,
               "The number of channels in the hourglass and the branches. It is a multiple of 4.")
        .min(4);
  }
};

nn::Conv2d same_size(int64_t inputs, int64_t outputs, int64_t kernel) {
  nn::Conv2d layer(nn::Conv2dOptions(inputs, outputs, kernel).padding(kernel / 2));
  return layer;
}

/// A residual block in which BatchNorm and ReLU come before each convolution.
class Bottleneck : public nn::Module {
 public:
  Bottleneck(int64_t inputs, int64_t outputs) {
    add(inputs, outputs / 2, 1);
    add(outputs / 2, outputs / 2, 3);
    add(outputs / 2, outputs, 1);
    if (inputs != outputs) {
      shortcut_ = register_module("downsample", nn::Sequential(same_size(inputs, outputs, 1)));
    }
  }

  Tensor forward(const Tensor& input) {
    Tensor hidden = input;
    for (auto& [norm, convolution] : layers_) {
      hidden = convolution(norm(hidden).relu_());
    }
    return hidden.add_(shortcut_ ? shortcut_->forward(input) : input);
  }

 private:
  void add(int64_t inputs, int64_t outputs, int64_t kernel) {
    const std::size_t number = layers_.size() + 1;
    const auto norm = register_module(c10::str("bn", number), nn::BatchNorm2d(inputs));
    layers_.emplace_back(
        norm, register_module(c10::str("conv", number), same_size(inputs, outputs, kernel)));
  }

  std::vector<std::pair<nn::BatchNorm2d, nn::Conv2d>> layers_;
  nn::Sequential shortcut_{nullptr};
};

/// LibTorch's Sequential cannot be a layer of another, since its forward() is a template.
struct Layers : nn::SequentialImpl {
  using SequentialImpl::SequentialImpl;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  Tensor forward(const Tensor& input) { return SequentialImpl::forward(input); }
};

std::shared_ptr<Layers> blocks(int count, int64_t inputs, int64_t outputs) {
  auto layers = std::make_shared<Layers>();
  for (int block = 0; block < count; ++block) {
    layers->push_back(Bottleneck(block == 0 ? inputs : outputs, outputs));
  }
  return layers;
}

class Encoder : public nn::Module {
 public:
  explicit Encoder(int64_t width) {
    for (int64_t level = 0; level < kHourglassLevels; ++level) {
      nn::ModuleList parts;
      for (int part = 0; part < (level == 0 ? 4 : 3); ++part) {
        parts->push_back(blocks(2, width, width));
      }
      levels_->push_back(parts);
    }
    register_module("hg", levels_);
  }

  Tensor forward(const Tensor& input, std::size_t level = kHourglassLevels - 1) {
    const auto part = [&](std::size_t number, const Tensor& features) {
      return levels_->at<nn::ModuleListImpl>(level).at<Layers>(number).forward(features);
    };
    const Tensor smaller = part(1, torch::max_pool2d(input, 2));
    const Tensor inner = part(2, level == 0 ? part(3, smaller) : forward(smaller, level - 1));
    return part(0, input) + at::upsample_nearest2d(inner, std::nullopt, std::array{2.0, 2.0});
  }

 private:
  nn::ModuleList levels_;
};

/// The three branches. One finds each joint's place, one the features for its depth, and one helps
/// to choose where those are taken from.
class Estimator : public nn::Module {
 public:
  explicit Estimator(const TriHornOptions& options) {
    const int64_t side = options.size / 2;
    const Tensor places = torch::arange(side, torch::kFloat);
    betas_ = register_parameter("Betas", torch::full({1, options.joints, 1, 1}, 0.5));
    columns_ = register_buffer("Xs", places.repeat({1, 1, side}));
    rows_ = register_buffer("Ys", places.repeat_interleave(side).view({1, 1, -1}));
    spread_ = register_module("soft", std::make_shared<Module>())
                  ->register_parameter("spread", torch::ones({1, options.joints, 1}));
    position_ = register_module("UVbranch", branch(3, options.width, options.joints));
    attention_ = register_module("AttentionEnhBranch", branch(1, options.width, options.joints));
    features_ = register_module("DepthBranch", branch(3, options.width, options.width / 4));
    depth_ = register_module("depth_estimator", nn::Linear(options.width / 4, 1));
  }

  Tensor forward(const Tensor& encoded) {
    const auto maps_of = [&](const std::shared_ptr<Layers>& branch) {
      return branch->forward(encoded).to(spread_.dtype()).flatten(2);
    };
    const Tensor position = maps_of(position_);
    const Tensor attention = maps_of(attention_);
    const Tensor features = maps_of(features_);
    // In 16 bits, a joint could move only in steps of up to a millimetre.
    const c10::impl::ExcludeDispatchKeyGuard in_fp32(c10::autocast_dispatch_keyset);
    const Tensor heat = (spread_ * position).softmax(2);
    const Tensor betas = betas_.flatten(2);
    const Tensor fused = (spread_ * (betas * attention + (1 - betas) * position)).softmax(2);
    return torch::cat(
        {2 * (heat * columns_).sum(2, /*keepdim=*/true),
         2 * (heat * rows_).sum(2, /*keepdim=*/true), depth_(fused.bmm(features.transpose(1, 2)))},
        2);
  }

 private:
  static std::shared_ptr<Layers> branch(int count, int64_t width, int64_t outputs) {
    auto layers = std::make_shared<Layers>();
    layers->push_back(blocks(count, width, width));
    layers->push_back(std::make_shared<Layers>(same_size(width, width, 1), nn::BatchNorm2d(width),
                                               nn::ReLU(nn::ReLUOptions().inplace(true))));
    layers->push_back(same_size(width, outputs, 1));
    return layers;
  }

  Tensor betas_;
  Tensor columns_;
  Tensor rows_;
  Tensor spread_;
  std::shared_ptr<Layers> position_;
  std::shared_ptr<Layers> attention_;
  std::shared_ptr<Layers> features_;
  nn::Linear depth_{nullptr};
};

class TriHorn : public trainer::Model {
 public:
  explicit TriHorn(const TriHornOptions& options) : shape_{1, options.size, options.size} {
    const int64_t width = options.width;
    TORCH_CHECK(options.size % (2 << kHourglassLevels) == 0 && width % 4 == 0,
                "size must be a multiple of 32 and width one of 4, and they are ", options.size,
                " and ", width);
    stem_ = register_module("conv1", same_size(1, width / 4, 7));
    stem_norm_ = register_module("bn1", nn::BatchNorm2d(width / 4));
    layers_[0] = register_module("layer1", blocks(1, width / 4, width / 2));
    layers_[1] = register_module("layer2", blocks(1, width / 2, width));
    layers_[2] = register_module("layer3", blocks(1, width, width));
    encoder_ = register_module("hg", std::make_shared<Encoder>(width));
    estimator_ = register_module("estimator", std::make_shared<Estimator>(options));
    // Nothing reads it, but checkpoints have it.
    register_module("soft0", std::make_shared<Module>())
        ->register_buffer("spread", torch::ones({1, options.joints, 1}));
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    const Tensor& input = batch["input"];
    if (input.sizes().slice(1) != c10::IntArrayRef(shape_)) {
      throw trainer::SetupError(c10::str("size makes ", c10::IntArrayRef(shape_),
                                         ", and each input is ", input.sizes().slice(1)));
    }
    const Tensor pooled =
        torch::max_pool2d(layers_[0]->forward(stem_norm_(stem_(input)).relu_()), 2);
    const Tensor encoded = encoder_->forward(layers_[2]->forward(layers_[1]->forward(pooled)));
    return {{"output", estimator_->forward(encoded)}};
  }

 private:
  std::vector<int64_t> shape_;
  nn::Conv2d stem_{nullptr};
  nn::BatchNorm2d stem_norm_{nullptr};
  std::array<std::shared_ptr<Layers>, 3> layers_;
  std::shared_ptr<Encoder> encoder_;
  std::shared_ptr<Estimator> estimator_;
};

}  // namespace

void add_trihorn(trainer::Registry& registry) {
  registry.add<TriHorn, TriHornOptions>(
      "TriHorn", "TriHorn-Net, which finds a hand's joints in 3D in a depth crop.");
}

}  // namespace vision
