// scaled_dot_product_attention without a mask tensor. A block of queries meets only the keys that
// it may see, and the backward pass computes the weights again, so memory grows with the length.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/matrix.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

constexpr int64_t kQueriesAtATime = 64;

int64_t in_whole_lanes(int64_t count) { return at::divup(count, kLanes) * kLanes; }

/// Turns scores into weights that sum to 1, and returns the logarithm of what they were divided by.
TRAINER_VECTORIZED float softmax_row(float* scores, int64_t count) {
  Lanes partial;
  partial.fill(-kInfinity);
  for (const float* lanes = scores; lanes < scores + count; lanes += kLanes) {
#pragma omp simd
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      partial[lane] = lanes[lane] > partial[lane] ? lanes[lane] : partial[lane];
    }
  }
  // As in LibTorch, a query that sees no key gets weights of zero.
  const float largest = std::ranges::max(partial);
  const float highest = largest == -kInfinity ? 0 : largest;
  partial.fill(0);
  for (float* lanes = scores; lanes < scores + count; lanes += kLanes) {
#pragma omp simd
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      lanes[lane] = exp_of(lanes[lane] - highest);
      partial[lane] += lanes[lane];
    }
  }
  const float sum = total_of(partial);
  const float total = sum == 0 ? 1 : sum;
  const float share = 1 / total;
#pragma omp simd
  for (int64_t at = 0; at < count; ++at) {
    scores[at] *= share;
  }
  return highest + std::log(total);
}

/// Turns scores into weights, and the weights' gradient into that of the scores.
TRAINER_VECTORIZED void softmax_row_backward(float* scores, float* gradient, int64_t count,
                                             float log_total, const float* output,
                                             const float* output_gradient, int64_t features) {
  const float mean_gradient = dot_of(output, output_gradient, features);
#pragma omp simd
  for (int64_t at = 0; at < count; ++at) {
    scores[at] = exp_of(scores[at] - log_total);
    gradient[at] = scores[at] * (gradient[at] - mean_gradient);
  }
}

/// All tensors are [samples, heads, length, features].
struct Attention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  bool causal;
  float scale;

  Attention(const Tensor& query, const Tensor& key, const Tensor& value, bool is_causal,
            std::optional<double> given_scale)
      : queries(as_rows(query)),
        keys(as_rows(key)),
        values(as_rows(value)),
        causal(is_causal),
        scale(static_cast<float>(given_scale.value_or(1 / std::sqrt(query.size(3))))) {}

  int64_t group_size() const { return queries.size(1) / keys.size(1); }

  /// Heads are numbered through all samples.
  static Matrix head_of(const Tensor& tensor, int64_t head) {
    return Matrix::of(tensor).moved((head / tensor.size(1) * tensor.stride(0)) +
                                    (head % tensor.size(1) * tensor.stride(1)));
  }

  Tensor make_scratch() const {
    return scratch_matrix(kQueriesAtATime, in_whole_lanes(keys.size(2))).zero_();
  }

  /// The scores of the block of queries from `first` on. Hidden keys, and the padding up to whole
  /// lanes, score minus infinity.
  Matrix score(const Tensor& scratch, int64_t head, int64_t first) const {
    const int64_t count = std::min(kQueriesAtATime, queries.size(2) - first);
    const int64_t seen = causal ? std::min(first + count, keys.size(2)) : keys.size(2);
    const Matrix scores = Matrix::of(scratch).rows(0, count).columns(0, seen);
    multiply(scores, head_of(queries, head).rows(first, count),
             head_of(keys, head / group_size()).rows(0, seen).t(), scale);
    for (int64_t row = 0; row < count; ++row) {
      std::fill(scores.row(row) + (causal ? std::min(first + row + 1, seen) : seen),
                scores.row(row) + in_whole_lanes(seen), -kInfinity);
    }
    return scores;
  }
};

bool serves_attention(const Tensor& query, const Tensor& key, const Tensor& value, double dropout,
                      const MaybeTensor& mask) {
  // With few queries, as in generating, or with many keys, LibTorch's tiles suit the cache better.
  constexpr int64_t kFewestQueries = 16;
  constexpr int64_t kMostKeys = 4096;
  return hold_floats(query, key, value) && dropout == 0 && !is_given(mask) && query.dim() == 4 &&
         key.dim() == 4 && key.sizes() == value.sizes() && query.size(0) == key.size(0) &&
         query.size(1) % key.size(1) == 0 && query.size(3) == key.size(3) &&
         query.size(2) >= kFewestQueries && key.size(2) <= kMostKeys &&
         query.size(0) * query.size(1) >= at::get_num_threads();
}

/// With the heads inside the length, where the layers around attention want them.
Tensor empty_by_position(const Tensor& like) {
  return at::empty({like.size(0), like.size(2), like.size(1), like.size(3)}, like.options())
      .transpose(1, 2);
}

std::tuple<Tensor, Tensor> attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  double dropout, bool causal, const MaybeTensor& mask,
                                  std::optional<double> scale) {
  if (!serves_attention(query, key, value, dropout, mask)) {
    return at::cpu::_scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout, causal,
                                                                mask, scale);
  }
  const Attention attention(query, key, value, causal, scale);
  // As in LibTorch, the result is laid out like the query, and callers may view() it so.
  const Tensor output = as_rows(at::empty_like(query));
  const Tensor log_totals = empty_by_position(query.narrow(3, 0, 1));
  at::parallel_for(0, query.size(0) * query.size(1), 1, [&](int64_t first_head, int64_t end) {
    const Tensor scratch = attention.make_scratch();
    for (int64_t head = first_head; head < end; ++head) {
      const Matrix logs = Attention::head_of(log_totals, head);
      for (int64_t first = 0; first < query.size(2); first += kQueriesAtATime) {
        const Matrix weights = attention.score(scratch, head, first);
        for (int64_t row = 0; row < weights.height; ++row) {
          *logs.row(first + row) = softmax_row(weights.row(row), in_whole_lanes(weights.width));
        }
        multiply(Attention::head_of(output, head).rows(first, weights.height), weights,
                 Attention::head_of(attention.values, head / attention.group_size())
                     .rows(0, weights.width));
      }
    }
  });
  return {output, log_totals.squeeze(3)};
}

struct AttentionBackward : Attention {
  Tensor output;
  Tensor output_gradient;
  Tensor log_totals;
  Tensor query_gradient = empty_by_position(queries);
  Tensor key_gradient = empty_by_position(keys).zero_();
  Tensor value_gradient = empty_by_position(values).zero_();

  void add_block(const Tensor& scratch, const Tensor& second_scratch, int64_t head,
                 int64_t first) const {
    const Matrix weights = score(scratch, head, first);
    const Matrix slopes =
        Matrix::of(second_scratch).rows(0, weights.height).columns(0, weights.width);
    const auto block_of = [&](const Tensor& tensor) {
      return head_of(tensor, head).rows(first, weights.height);
    };
    const auto seen_of = [&](const Tensor& tensor) {
      return head_of(tensor, head / group_size()).rows(0, weights.width);
    };
    const Matrix outputs = block_of(output);
    const Matrix gradients = block_of(output_gradient);
    const Matrix logs = block_of(log_totals);
    multiply(slopes, gradients, seen_of(values).t());
    for (int64_t row = 0; row < weights.height; ++row) {
      softmax_row_backward(weights.row(row), slopes.row(row), in_whole_lanes(weights.width),
                           *logs.row(row), outputs.row(row), gradients.row(row), outputs.width);
    }
    multiply(seen_of(value_gradient), weights.t(), gradients, 1, 1);
    multiply(block_of(query_gradient), slopes, seen_of(keys), scale);
    multiply(seen_of(key_gradient), slopes.t(), block_of(queries), scale, 1);
  }
};

std::tuple<Tensor, Tensor, Tensor> attend_backward(const Tensor& gradient, const Tensor& query,
                                                   const Tensor& key, const Tensor& value,
                                                   const Tensor& output, const Tensor& log_totals,
                                                   double dropout, bool causal,
                                                   const MaybeTensor& mask,
                                                   std::optional<double> scale) {
  if (!gradient.defined() || !serves_attention(query, key, value, dropout, mask)) {
    return at::cpu::_scaled_dot_product_flash_attention_for_cpu_backward(
        gradient, query, key, value, output, log_totals, dropout, causal, mask, scale);
  }
  const AttentionBackward pass{Attention(query, key, value, causal, scale), as_rows(output),
                               as_rows(gradient), as_rows(log_totals.unsqueeze(3))};
  // The heads that share keys go to one thread, since they add to the same gradients.
  at::parallel_for(0, key.size(0) * key.size(1), 1, [&](int64_t first_group, int64_t end) {
    const Tensor scratch = pass.make_scratch();
    const Tensor second_scratch = pass.make_scratch();
    for (int64_t head = first_group * pass.group_size(); head < end * pass.group_size(); ++head) {
      for (int64_t first = 0; first < query.size(2); first += kQueriesAtATime) {
        pass.add_block(scratch, second_scratch, head, first);
      }
    }
  });
  return {pass.query_gradient, pass.key_gradient, pass.value_gradient};
}

}  // namespace

void add_attention(torch::Library& library) {
  library.impl("_scaled_dot_product_flash_attention_for_cpu", TORCH_FN(attend));
  library.impl("_scaled_dot_product_flash_attention_for_cpu_backward", TORCH_FN(attend_backward));
}

}  // namespace trainer::cpu_kernels
