// Each kernel, through LibTorch's public functions and autograd, against LibTorch in double.

#include "core/train/device_setup.h"
#include "plugins/common/fused.h"
#include "tests/cpu/fixture.h"

namespace trainer::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Threads, Kernels, ::testing::Values(1, 3),
                         ::testing::PrintToStringParamName());

TEST_P(Kernels, ProductsOfEveryShapeAndLayout) {
  const std::vector<std::function<Tensor(const Tensor&)>> layouts = {
      [](const Tensor& plain) { return plain; },
      [](const Tensor& plain) { return plain.mT().contiguous().mT(); },
      [](const Tensor& plain) { return torch::cat({plain, plain}, -1).chunk(2, -1)[1]; },
      [](const Tensor& plain) { return torch::stack({plain, plain}, -1).select(-1, 0); },
      [](const Tensor& plain) { return plain.narrow(-2, 0, 1).expand_as(plain); }};
  for (const char* products : {"trainer", "onednn"}) {
    bool replaced = false;
    for (const auto& [rows, inner, columns] :
         {std::array{1, 40, 30}, {30, 1, 40}, {30, 40, 1}, {33, 70, 19}, {130, 256, 256}}) {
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
               torch::randn({rows < 100 ? 4 : 2, inner, columns}), torch::randn({columns})},
              products);
        }
      }
    }
    EXPECT_TRUE(replaced) << products;
  }
}

/// Whole numbers have exact products, so any misplaced value shows.
TEST_P(Kernels, ProductsAreExactWhereverTheyAreSplit) {
  std::vector<std::array<int64_t, 3>> shapes = {
      {1300, 300, 410}, {50, 1700, 420}, {410, 1601, 37}, {64, 530, 1210}, {5, 3, 7000}};
  for (int count = 0; count < 150; ++count) {
    const Tensor sizes = (torch::rand({3}) * 6).exp().to(at::kLong);
    shapes.push_back(
        {sizes[0].item<int64_t>(), sizes[1].item<int64_t>(), sizes[2].item<int64_t>()});
  }
  const auto kernels = install();
  const auto turned = [](const Tensor& matrix) { return matrix.t().contiguous().t(); };
  for (const auto& [rows, inner, columns] : shapes) {
    const Tensor left = torch::randint(-8, 9, {rows, inner}, at::kFloat);
    const Tensor right = torch::randint(-8, 9, {inner, columns}, at::kFloat);
    const Tensor added = torch::randint(-8, 9, {rows, columns}, at::kFloat);
    const Tensor exact = left.to(at::kDouble).mm(right.to(at::kDouble)).to(at::kFloat);
    for (const Tensor& first : {left, turned(left)}) {
      for (const Tensor& second : {right, turned(right)}) {
        EXPECT_TRUE(same_bits(
            {first.mm(second), added[0].addmm(first, second), added.addmm(first, second),
             added.clone().addmm_(first, second),
             common::fused("trainer::widening_product", {first, second.to(at::kBFloat16)})},
            {exact, exact + added[0], exact + added, exact + added, exact}))
            << first.sizes() << first.strides() << second.sizes() << second.strides();
      }
    }
  }
}

TEST_P(Kernels, ProductsKeepLibTorchsEdgeCasesAndErrors) {
  const auto kernels = install();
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
  const auto kernels = install();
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
  expect_accurate_in_bf16(gelu, {3 * torch::randn({100, 333})});
  const Tensor extremes = torch::tensor({0.F, 1e-30F, -1e-6F, 20.F, -20.F, 1e30F, -1e30F, NAN});
  const Tensor expected = gelu({extremes})[0];
  const auto kernels = install();
  EXPECT_TRUE(gelu({extremes})[0].allclose(expected, 1e-6, 1e-36, /*equal_nan=*/true));
}

TEST_P(Kernels, Attention) {
  for (const bool causal : {false, true}) {
    // Heads, heads of keys, queries, keys and features.
    for (const auto& [heads, shared, queries, keys, features] : {std::array{2, 2, 128, 128, 64},
                                                                 {4, 2, 65, 65, 40},
                                                                 {3, 1, 70, 150, 8},
                                                                 {2, 2, 150, 33, 1}}) {
      const Function attention = [&](const Tensors& in) {
        return Tensors{torch::scaled_dot_product_attention(
            in[0].transpose(1, 2), in[1], in[2], {}, 0, causal,
            in[0].size(3) == 8 ? std::optional(0.7) : std::nullopt, /*enable_gqa=*/true)};
      };
      const Tensors inputs = {torch::randn({2, queries, heads, features}),
                              torch::randn({2, shared, keys, features}),
                              torch::randn({2, shared, keys, features})};
      expect_replaced(attention, inputs);
      expect_accurate_in_bf16(attention, inputs, 3);
    }
  }
}

TEST_P(Kernels, AttentionWithEachKindOfMask) {
  const Tensor causal = torch::ones({100, 100}, at::kBool).tril();
  const Tensor padding = torch::arange(100) < torch::tensor({100, 37}).view({2, 1, 1, 1});
  // In the last one, the first 60 queries see no key at all.
  for (const Tensor& mask :
       {causal, causal.t().contiguous(), padding, causal & padding, torch::rand({100, 100}) > 0.3,
        torch::randn({1, 3, 100, 100}).to(at::kBFloat16), causal.tril(-60)}) {
    const Function attention = [&](const Tensors& in) {
      return Tensors{torch::scaled_dot_product_attention(
          in[0], in[1], in[2], mask.is_floating_point() ? mask.to(in[0].dtype()) : mask)};
    };
    const Tensors inputs = torch::randn({3, 2, 3, 100, 20}).unbind();
    expect_replaced(attention, inputs);
    expect_accurate_in_bf16(attention, inputs, 3);
  }
}

TEST_P(Kernels, AttentionWithHugeScoresOrANan) {
  const Tensor heads = torch::randn({2, 2, 40, 16});
  const auto kernels = install();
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

TEST_P(Kernels, BatchNormOfBf16WithWeightsInFp32) {
  expect_accurate_in_bf16(
      [](const Tensors& in) {
        const at::ScalarType type = at::promote_types(in[0].scalar_type(), at::kFloat);
        return Tensors{
            torch::batch_norm(in[0], in[1].to(type), in[2].to(type), {}, {}, true, 0, 1e-5, false)};
      },
      {channels_last(5 + torch::randn({9, 37, 20, 11})), torch::randn({37}), torch::randn({37})});
}

TEST_P(Kernels, BatchNormSurvivesAMeanFarAboveTheDeviation) {
  const auto kernels = install();
  const Tensor images =
      (1e4 + torch::randn({64, 8, 32, 32})).contiguous(at::MemoryFormat::ChannelsLast);
  const Tensor output = torch::batch_norm(images, {}, {}, {}, {}, true, 0, 0, false);
  EXPECT_TRUE(output.is_contiguous(at::MemoryFormat::ChannelsLast));
  EXPECT_LT((output.std({0, 2, 3}) - 1).abs().max().item<double>(), 1e-4);
  EXPECT_LT(output.mean({0, 2, 3}).abs().max().item<double>(), 5e-3);
}

TEST_P(Kernels, BatchNormOfAConstantChannelWithoutAnEpsilon) {
  const Tensor images = channels_last(torch::randn({64, 8, 12, 12}));
  images.select(1, 3).zero_();
  expect_replaced(
      [](const Tensors& in) {
        return Tensors{torch::batch_norm(in[0], in[1], in[2], {}, {}, true, 0, 0, false)};
      },
      {images, torch::randn({8}), torch::randn({8})});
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
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
      const Tensors expected = differentiate(pool, {images}, type);
      const auto kernels = install();
      EXPECT_TRUE(std::ranges::equal(differentiate(pool, {images}, type), expected,
                                     [](const Tensor& ours, const Tensor& theirs) {
                                       return ours.allclose(theirs, 0, 0, /*equal_nan=*/true);
                                     }));
    }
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
        Lstm{.frames = 2, .sequences = 2, .inputs = 45, .units = 257},
        Lstm{.frames = 4, .sequences = 64, .inputs = 12, .units = 40, .bidirectional = true},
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

    const auto kernels = install();
    const Tensors in_training = lstm(inputs);
    const at::NoGradGuard no_grad;
    EXPECT_TRUE(same_bits(lstm(inputs), in_training));
  }
}

TEST_P(Kernels, LstmsInBf16) {
  for (const Lstm& lstm :
       {Lstm{.frames = 60, .sequences = 20, .inputs = 7, .units = 37, .bidirectional = true},
        Lstm{.frames = 9,
             .sequences = 3,
             .inputs = 5,
             .units = 8,
             .bias = false,
             .batch_first = true}}) {
    // LibTorch chooses the kernel for fp32 inputs, which autocast then narrows. So this reaches it
    // on any processor.
    const Function autocast = [&](Tensors in) {
      if (in[0].scalar_type() == at::kDouble) {
        return lstm(in);
      }
      for (Tensor& tensor : in) {
        tensor = tensor.to(at::kFloat);
      }
      const core::Autocast guard(at::kCPU, at::kBFloat16);
      const Tensors results = lstm(in);
      EXPECT_EQ(results[0].scalar_type(), at::kBFloat16);
      return results;
    };
    expect_accurate_in_bf16(autocast, lstm.tensors(), 4);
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

TEST_P(Kernels, AdamTakesLibTorchsSteps) {
  const Tensors start = {torch::randn({50'001}), channels_last(torch::randn({3, 5, 3, 3})),
                         torch::randn({})};
  const auto train = [&](bool decoupled, at::ScalarType type) {
    torch::manual_seed(1);
    std::array<Tensors, 5> lists;
    auto& [weights, gradients, means, squares, steps] = lists;
    for (const Tensor& tensor : start) {
      weights.push_back(tensor.to(type, /*non_blocking=*/false, /*copy=*/true));
      for (Tensors* list : {&gradients, &means, &squares}) {
        list->push_back(torch::zeros_like(weights.back()));
      }
      steps.push_back(torch::zeros({}));
    }
    for (int step = 0; step < 5; ++step) {
      for (const Tensor& gradient : gradients) {
        gradient.copy_(torch::randn(gradient.sizes()));
      }
      at::_foreach_add_(steps, 1);
      const auto run = [&](const auto&... all) {
        decoupled ? at::_fused_adamw_(all...) : at::_fused_adam_(all...);
      };
      run(weights, gradients, means, squares, at::TensorList(), steps, 0.1, 0.8, 0.95, 0.3, 1e-2,
          false, false, step % 2 == 0 ? std::optional(torch::tensor(3.F)) : std::nullopt,
          torch::tensor(step == 2 ? 1.F : 0.F));
    }
    for (const Tensors& list : {gradients, means, squares}) {
      weights.insert(weights.end(), list.begin(), list.end());
    }
    return weights;
  };
  for (const bool decoupled : {false, true}) {
    const Tensors exact = train(decoupled, at::kDouble);
    const auto kernels = install();
    EXPECT_TRUE(std::ranges::equal(train(decoupled, at::kFloat), exact,
                                   [](const Tensor& ours, const Tensor& right) {
                                     return ours.to(at::kDouble).allclose(right, 1e-5, 2e-6);
                                   }))
        << decoupled;
  }
}

TEST_P(Kernels, NormsOfGradients) {
  const auto kernels = install();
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
    const Tensor images = torch::randn({64, 8, 12, 12}).contiguous(at::MemoryFormat::ChannelsLast);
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
