// Each kernel, through LibTorch's public functions and autograd, against LibTorch in double.

#include <torch/torch.h>

#include "plugins/runtime/cpu_kernels/plugin.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

torch::Library install() { return cpu_kernels::Kernels{.gemm = true, .layers = true}.install(); }

/// The function's results, and then the gradient of each input.
Tensors differentiate(const Function& function, const Tensors& inputs, at::ScalarType type) {
  Tensors leaves;
  for (const Tensor& input : inputs) {
    leaves.push_back(input.to(type).detach().requires_grad_());
  }
  Tensors results = function(leaves);
  Tensors weights;
  torch::manual_seed(1);
  for (const Tensor& result : results) {
    weights.push_back(torch::empty_like(result).copy_(torch::randn(result.sizes())));
  }
  for (const Tensor& gradient : torch::autograd::grad(results, leaves, weights)) {
    results.push_back(gradient);
  }
  return results;
}

bool same_bits(const Tensors& first, const Tensors& second) {
  return std::ranges::equal(first, second, at::equal);
}

/// By the number of threads.
class Kernels : public ::testing::TestWithParam<int> {
 protected:
  Kernels() {
    torch::manual_seed(0);
    at::set_num_threads(GetParam());
    // New tensors are then full of NaN, which shows any value that a kernel leaves unwritten.
    at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  }
  ~Kernels() override {
    at::globalContext().setDeterministicAlgorithms(false, /*warn_only=*/false);
    at::set_num_threads(threads_before_);
  }

  /// Errors are relative to each tensor's largest value. Returns whether LibTorch's own fp32 result
  /// has other bits, which shows that a kernel of ours was used.
  static bool expect_accurate(const Function& function, const Tensors& inputs,
                              double tolerance = 5e-6) {
    const Tensors exact = differentiate(function, inputs, at::kDouble);
    const Tensors theirs = differentiate(function, inputs, at::kFloat);
    const torch::Library kernels = install();
    const Tensors ours = differentiate(function, inputs, at::kFloat);
    for (std::size_t index = 0; index < exact.size(); ++index) {
      EXPECT_EQ(ours[index].sizes(), exact[index].sizes());
      EXPECT_TRUE(ours[index].is_contiguous() || !theirs[index].is_contiguous()) << index;
      EXPECT_LE((ours[index] - exact[index]).abs().max().item<double>(),
                tolerance * exact[index].abs().max().item<double>())
          << "result " << index << ", with a first input of " << inputs[0].sizes();
    }
    EXPECT_TRUE(same_bits(ours, differentiate(function, inputs, at::kFloat)));
    return !same_bits(ours, theirs);
  }

  static void expect_replaced(const Function& function, const Tensors& inputs) {
    EXPECT_TRUE(expect_accurate(function, inputs)) << inputs[0].sizes();
  }

 private:
  int threads_before_ = at::get_num_threads();
};

INSTANTIATE_TEST_SUITE_P(Threads, Kernels, ::testing::Values(1, 3),
                         ::testing::PrintToStringParamName());

TEST_P(Kernels, ProductsOfEveryShapeAndLayout) {
  const std::vector<std::function<Tensor(const Tensor&)>> layouts = {
      [](const Tensor& plain) { return plain; },
      [](const Tensor& plain) { return plain.mT().contiguous().mT(); },
      [](const Tensor& plain) { return torch::cat({plain, plain}, -1).chunk(2, -1)[1]; },
      [](const Tensor& plain) { return torch::stack({plain, plain}, -1).select(-1, 0); },
      [](const Tensor& plain) { return plain.narrow(-2, 0, 1).expand_as(plain); }};
  bool replaced = false;
  for (const auto& [rows, inner, columns] :
       {std::array{1, 40, 30}, {30, 1, 40}, {30, 40, 1}, {33, 70, 19}, {300, 256, 512}}) {
    for (const auto& left : layouts) {
      for (const auto& right : layouts) {
        replaced |= expect_accurate(
            [&](const Tensors& in) {
              return Tensors{left(in[0][0]).mm(right(in[1][0])),
                             in[2].addmm(left(in[0][1]), right(in[1][1])),
                             in[2].addmm(in[0][1], in[1][1], /*beta=*/0.5, /*alpha=*/2),
                             left(in[0]).bmm(right(in[1]))};
            },
            {torch::randn({rows < 100 ? 4 : 2, rows, inner}),
             torch::randn({rows < 100 ? 4 : 2, inner, columns}), torch::randn({columns})});
      }
    }
  }
  EXPECT_TRUE(replaced);
}

TEST_P(Kernels, ProductsKeepLibTorchsEdgeCasesAndErrors) {
  const torch::Library kernels = install();
  EXPECT_TRUE(torch::ones({3, 0}).mm(torch::ones({0, 2})).equal(torch::zeros({3, 2})));
  EXPECT_TRUE(torch::full({2}, NAN)
                  .addmm(torch::ones({3, 4}), torch::ones({4, 2}), /*beta=*/0)
                  .equal(torch::full({3, 2}, 4.F)));
  EXPECT_THAT(error_of([] { torch::ones({3, 4}).mm(torch::ones({5, 2})); }),
              has("cannot be multiplied (3x4 and 5x2)"));
  EXPECT_THAT(error_of([] { torch::ones({3, 4}).mm(torch::ones({4, 2}, at::kDouble)); }),
              has("same dtype"));
  EXPECT_THAT(error_of([] { torch::ones({7}).addmm(torch::ones({3, 4}), torch::ones({4, 2})); }),
              has("size"));
}

TEST_P(Kernels, Bf16ProductsAreRoundedOnce) {
  const torch::Library kernels = install();
  const Tensor left = torch::randn({2, 40, 500}, at::kBFloat16);
  const Tensor right = torch::randn({2, 500, 30}, at::kBFloat16);
  const Tensor exact = left.to(at::kDouble).bmm(right.to(at::kDouble));
  const Tensor bias = torch::zeros({30}, at::kBFloat16);
  for (const Tensor& result :
       {left[1].mm(right[1]), bias.addmm(left[1], right[1]), left.bmm(right)[1]}) {
    EXPECT_EQ(result.scalar_type(), at::kBFloat16);
    EXPECT_TRUE(result.to(at::kDouble).allclose(exact[1], /*rtol=*/0x1p-8, /*atol=*/1e-4));
  }
}

TEST_P(Kernels, Gelu) {
  const Function gelu = [](const Tensors& in) { return Tensors{torch::gelu(in[0], "tanh")}; };
  expect_replaced(gelu, {3 * torch::randn({100, 333})});
  expect_replaced(gelu, {torch::randn({333, 100}).t()});
  expect_accurate([&](const Tensors& in) { return gelu({in[0].slice(1, 0, 50)}); },
                  {torch::randn({9, 99})});
  const Tensor extremes = torch::tensor({0.F, 1e-30F, -1e-6F, 20.F, -20.F, 1e30F, -1e30F, NAN});
  const Tensor expected = gelu({extremes})[0];
  const torch::Library kernels = install();
  EXPECT_TRUE(gelu({extremes})[0].allclose(expected, 1e-6, 1e-36, /*equal_nan=*/true));
}

TEST_P(Kernels, Attention) {
  for (const bool causal : {false, true}) {
    // Heads, heads of keys, queries, keys and features.
    for (const auto& [heads, shared, queries, keys, features] : {std::array{2, 2, 128, 128, 64},
                                                                 {4, 2, 65, 65, 40},
                                                                 {3, 1, 70, 150, 8},
                                                                 {2, 2, 150, 33, 1}}) {
      expect_replaced(
          [&](const Tensors& in) {
            return Tensors{torch::scaled_dot_product_attention(
                in[0].transpose(1, 2), in[1], in[2], {}, 0, causal,
                in[0].size(3) == 8 ? std::optional(0.7) : std::nullopt, /*enable_gqa=*/true)};
          },
          {torch::randn({2, queries, heads, features}), torch::randn({2, shared, keys, features}),
           torch::randn({2, shared, keys, features})});
    }
  }
}

TEST_P(Kernels, AttentionWithAMaskHugeScoresOrANan) {
  const Tensor mask = torch::rand({40, 40}) > 0.3;
  const Tensor heads = torch::randn({2, 2, 40, 16});
  expect_accurate(
      [&](const Tensors& in) {
        return Tensors{torch::scaled_dot_product_attention(in[0], in[0], in[0], mask)};
      },
      {heads});
  const torch::Library kernels = install();
  EXPECT_TRUE(torch::scaled_dot_product_attention(heads, heads, heads).is_contiguous());
  const Tensor directions = heads / heads.norm(2, -1, true);
  EXPECT_TRUE(
      torch::scaled_dot_product_attention(1e6 * directions, directions, heads).allclose(heads));
  Tensor spoiled = heads.clone();
  spoiled[1][0][7][3] = NAN;
  EXPECT_EQ(torch::scaled_dot_product_attention(spoiled, heads, heads).isnan().sum().item<int>(),
            16);
}

TEST_P(Kernels, BatchNormWithItsRunningStatistics) {
  for (const int64_t channels : {1, 3, 32, 300}) {
    const Tensor images = (5 + torch::randn({9, channels, 3000 / channels, 5}))
                              .contiguous(at::MemoryFormat::ChannelsLast);
    expect_replaced(
        [&](const Tensors& in) {
          const Tensor mean = torch::ones_like(in[1]);
          const Tensor variance = torch::ones_like(in[1]);
          const Tensor output =
              torch::batch_norm(in[0], in[1], in[2], mean, variance, true, 0.3, 1e-5, false);
          return Tensors{output, in[1] * 0 + mean, in[1] * 0 + variance,
                         torch::batch_norm(in[0], {}, {}, {}, {}, true, 0, 1e-2, false)};
        },
        {images, torch::randn({channels}), torch::randn({channels})});
  }
}

TEST_P(Kernels, BatchNormSurvivesAMeanFarAboveTheDeviation) {
  const torch::Library kernels = install();
  const Tensor images =
      (1e4 + torch::randn({64, 8, 32, 32})).contiguous(at::MemoryFormat::ChannelsLast);
  const Tensor output = torch::batch_norm(images, {}, {}, {}, {}, true, 0, 0, false);
  EXPECT_TRUE(output.is_contiguous(at::MemoryFormat::ChannelsLast));
  EXPECT_LT((output.std({0, 2, 3}) - 1).abs().max().item<double>(), 1e-4);
  EXPECT_LT(output.mean({0, 2, 3}).abs().max().item<double>(), 5e-3);
}

TEST_P(Kernels, MaxPoolingPicksWhatLibTorchPicksAmongTiesAndNans) {
  const Function pool = [](const Tensors& in) {
    const auto [output, indices] = torch::max_pool2d_with_indices(in[0], 2);
    return Tensors{output, output * 0 + indices, torch::max_pool2d(in[0], 3, 2, 1)};
  };
  for (const auto& shape : {std::array<int64_t, 4>{40, 37, 12, 6}, {1, 2, 2, 2}, {2, 8, 5, 6}}) {
    Tensor images =
        torch::randint(-2, 3, shape, at::kFloat).contiguous(at::MemoryFormat::ChannelsLast);
    images.masked_fill_(torch::rand(shape) < 0.05, NAN).masked_fill_(images == -2, -INFINITY);
    const Tensors expected = differentiate(pool, {images}, at::kFloat);
    const torch::Library kernels = install();
    EXPECT_TRUE(std::ranges::equal(differentiate(pool, {images}, at::kFloat), expected,
                                   [](const Tensor& ours, const Tensor& theirs) {
                                     return ours.allclose(theirs, 0, 0, /*equal_nan=*/true);
                                   }));
  }
}

struct Lstm {
  int64_t frames;
  int64_t sequences;
  int64_t inputs;
  int64_t units;
  bool bias = true;
  bool bidirectional = false;
  bool batch_first = false;

  /// The input, the two first states, and the weights of two layers.
  Tensors tensors() const {
    const torch::nn::LSTM lstm(torch::nn::LSTMOptions(inputs, units)
                                   .num_layers(2)
                                   .bias(bias)
                                   .bidirectional(bidirectional));
    const Tensor input = torch::randn({frames, sequences, inputs});
    const Tensor states = torch::randn({2, bidirectional ? 4 : 2, sequences, units});
    Tensors all = {batch_first ? input.transpose(0, 1).contiguous() : input, states[0], states[1]};
    std::ranges::copy(lstm->parameters(), std::back_inserter(all));
    return all;
  }

  Tensors operator()(const Tensors& in) const {
    const auto [output, hidden, cell] =
        torch::lstm(in[0], {in[1], in[2]}, at::TensorList(in).slice(3), bias, /*num_layers=*/2,
                    /*dropout=*/0, /*train=*/true, bidirectional, batch_first);
    return {output, hidden, cell};
  }
};

TEST_P(Kernels, Lstms) {
  for (const Lstm& lstm :
       {Lstm{.frames = 1, .sequences = 1, .inputs = 1, .units = 1},
        Lstm{.frames = 12, .sequences = 100, .inputs = 7, .units = 37, .bidirectional = true},
        Lstm{.frames = 3, .sequences = 520, .inputs = 32, .units = 256},
        Lstm{.frames = 9,
             .sequences = 3,
             .inputs = 5,
             .units = 8,
             .bias = false,
             .batch_first = true}}) {
    const Tensors inputs = lstm.tensors();
    EXPECT_TRUE(expect_accurate(lstm, inputs) || lstm.units == 1);
    // As in a classifier, which reads only the last state.
    expect_accurate([&](const Tensors& in) { return Tensors{lstm(in)[1]}; }, inputs);

    const torch::Library kernels = install();
    const Tensors in_training = lstm(inputs);
    const at::NoGradGuard no_grad;
    EXPECT_TRUE(same_bits(lstm(inputs), in_training));
  }
}

TEST_P(Kernels, AnLstmsGraphServesTwiceAndForSecondDerivatives) {
  const Lstm lstm{.frames = 4, .sequences = 3, .inputs = 5, .units = 6};
  expect_replaced(
      [&](const Tensors& in) {
        const Tensor loss = lstm(in)[0].square().sum();
        const Tensor once = torch::autograd::grad({loss}, {in[0]}, {}, /*retain_graph=*/true)[0];
        const Tensor twice =
            torch::autograd::grad({loss}, {in[0]}, {}, true, /*create_graph=*/true)[0];
        return Tensors{loss, once + twice};
      },
      lstm.tensors());
}

TEST_P(Kernels, NormsOfGradients) {
  const torch::Library kernels = install();
  const Tensors gradients = {torch::randn({1'000'003}),           torch::randn({5, 7}).t(),
                             torch::randn({9, 9}).slice(1, 0, 4), torch::tensor(-2.F),
                             torch::randn({3}, at::kDouble),      torch::zeros({0})};
  for (const int order : {1, 2}) {
    const Tensors norms = at::_foreach_norm(gradients, order);
    for (std::size_t index = 0; index < norms.size(); ++index) {
      const auto exact = gradients[index].to(at::kDouble).norm(order).item<double>();
      EXPECT_NEAR(norms[index].item<double>(), exact, (order == 2 ? 2e-7 : 1e-3) * exact);
    }
  }
  for (const float bad : {NAN, INFINITY}) {
    gradients[0][777'777] = bad;
    EXPECT_FALSE(at::_foreach_norm(gradients)[0].isfinite().item<bool>());
  }
}

/// Results and gradients must be finite, infinite or NaN exactly where LibTorch's are.
void expect_same_edges(const Function& function, const Tensors& inputs, const std::string& what) {
  const Tensors theirs = differentiate(function, inputs, at::kFloat);
  const torch::Library kernels = install();
  const Tensors ours = differentiate(function, inputs, at::kFloat);
  for (std::size_t index = 0; index < ours.size(); ++index) {
    EXPECT_TRUE(ours[index].isfinite().equal(theirs[index].isfinite())) << what << ", " << index;
    EXPECT_TRUE(
        ours[index].nan_to_num(0, 0, 0).allclose(theirs[index].nan_to_num(0, 0, 0), 1e-3, 1e-3))
        << what << ", " << index;
  }
}

TEST_P(Kernels, AttentionGivesZerosForAQueryThatSeesNoKey) {
  for (const bool causal : {true, false}) {
    const Tensor keys = torch::randn({2, 3, 20, 8});
    keys[0].narrow(1, 0, causal ? 3 : 20).select(2, 0).fill_(-INFINITY);
    expect_same_edges(
        [&](const Tensors& in) {
          return Tensors{at::scaled_dot_product_attention(torch::ones_like(keys), in[0], in[1], {},
                                                          0, causal)};
        },
        {keys, torch::randn_like(keys)}, causal ? "causal" : "full");
  }
}

TEST_P(Kernels, LayersTreatExtremeValuesAsLibTorchDoes) {
  for (const float extreme : {INFINITY, -INFINITY, NAN, 1e12F, -1e12F, 1e-40F, 0.F}) {
    const Tensor images = torch::randn({4, 8, 6, 6}).contiguous(at::MemoryFormat::ChannelsLast);
    images[1][2][3][4] = extreme;
    const std::string value = std::to_string(extreme);
    expect_same_edges([](const Tensors& in) { return Tensors{at::gelu(in[0], "tanh")}; }, {images},
                      "gelu of " + value);
    expect_same_edges([](const Tensors& in) { return Tensors{at::max_pool2d(in[0], {2, 2})}; },
                      {images}, "pooling of " + value);
    // A channel that never varies has no deviation.
    images.select(1, 5).fill_(3);
    expect_same_edges(
        [](const Tensors& in) {
          return Tensors{at::batch_norm(in[0], in[1], in[2], {}, {}, true, 0.1, 1e-5, false)};
        },
        {images, torch::ones({8}), torch::zeros({8})}, "batch_norm of " + value);
    const Tensor sequences = torch::randn({5, 16, 8});
    sequences[2][3][4] = extreme;
    expect_same_edges(
        [](const Tensors& in) {
          const Tensor start = torch::zeros({1, 16, 32});
          return Tensors{
              std::get<0>(at::lstm(in[0], {start, start}, {in[1].detach(), in[2].detach()}, false,
                                   1, 0, true, false, false)) +
              (0 * (in[1].sum() + in[2].sum()))};
        },
        {sequences, torch::randn({128, 8}), 0.1 * torch::randn({128, 32})}, "lstm of " + value);
  }
}

}  // namespace
}  // namespace trainer::test
