// Models that LibTorch can train, and that each do one unusual thing.

#include "probe.h"

namespace probe {
namespace {

using torch::Tensor;

struct OddOptions {
  std::string habit;
  bool twin = false;

  static void describe(Args<OddOptions>& args) {
    args.field("habit", &OddOptions::habit, "What is unusual.");
    args.field("twin", &OddOptions::twin, "Compute the same in the usual way.");
  }
};

class OddNet : public trainer::Model {
 public:
  explicit OddNet(const OddOptions& options)
      : habit_(options.habit), head_(register_module("head", torch::nn::Linear(4, 3))) {
    if (habit_ == "complex") {
      const Tensor ones = torch::ones({3}, torch::kComplexFloat);
      odd_ = register_parameter("odd", options.twin ? torch::view_as_real(ones).clone() : ones);
    } else if (habit_ == "double") {
      odd_ = register_parameter("odd",
                                torch::ones({4}, options.twin ? torch::kFloat : torch::kDouble));
    } else if (habit_ == "empty" && !options.twin) {
      odd_ = register_parameter("odd", torch::ones({0}));
    } else if (habit_ == "sparse") {
      odd_ = register_parameter("odd", torch::ones({4, 4}));
    } else if (habit_ == "sparse buffer") {
      odd_ = register_buffer("odd", torch::eye(4).to_sparse());
    } else if (habit_ == "wide complex") {
      odd_ = register_parameter("odd", torch::ones({3}, torch::kComplexDouble));
    }
  }

  Batch forward(const Batch& batch) override {
    return {{"output", head_(changed(batch["input"]))}};
  }

 private:
  Tensor changed(const Tensor& input) {
    if (habit_ == "complex") {
      const Tensor filter = odd_.is_complex() ? odd_ : torch::view_as_complex(odd_);
      return torch::fft::irfft(torch::fft::rfft(input) * filter.conj(), 4);
    }
    if (habit_ == "sparse") {
      return torch::embedding(odd_, input.argmax(1), -1, false, /*sparse=*/true);
    }
    if (habit_ == "lazy" && !odd_.defined()) {
      odd_ = register_parameter("odd", torch::ones({input.size(1)}));
    } else if (habit_ == "new head" && !std::exchange(has_run_, true)) {
      head_ = replace_module("head", torch::nn::Linear(input.size(1), 3));
    } else if (habit_ == "lazy buffer" && !odd_.defined()) {
      odd_ = register_buffer("odd", torch::ones({input.size(1)}));
    }
    if (habit_ == "empty") {
      return odd_.defined() ? input + odd_.sum() : input;
    }
    return odd_.defined() && odd_.sizes() == input.sizes().slice(1)
               ? (input * odd_).to(torch::kFloat)
               : input;
  }

  std::string habit_;
  torch::nn::Linear head_;
  Tensor odd_;
  bool has_run_ = false;
};

/// A value for each of a sample's 65,536 pixels.
class Pixels : public trainer::Model {
 public:
  Batch forward(const Batch& batch) override { return {{"output", mix_(batch["input"])}}; }

 private:
  torch::nn::Linear mix_ = register_module("mix", torch::nn::Linear(1, 1));
};

class Depths : public trainer::Dataset {
 public:
  int64_t size() const override { return 30; }
  Batch get(int64_t /*index*/, trainer::Random& random) const override {
    const Tensor image = torch::rand({65536, 1}, random.generator());
    return {{"input", image}, {"target", 2 + image}};
  }
};

}  // namespace

void add_oddities(trainer::Registry& registry) {
  registry.add<OddNet, OddOptions>("OddNet", "A model with an unusual habit on request.");
  registry.add<Pixels>("Pixels", "Gives a value for each pixel.");
  registry.add<Depths>("Depths", "Images with a target for each pixel.");
}

}  // namespace probe
