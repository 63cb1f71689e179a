// scaled_dot_product_attention. A block of queries meets only the keys that it may see, and the
// backward pass computes the weights again, so memory grows with the length. All sums are in fp32.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/processor.h"
#include "plugins/runtime/cpu_kernels/product.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

constexpr int64_t kQueriesAtATime = 8 * kTileRows;

int64_t in_whole_lanes(int64_t count) { return at::divup(count, kLanes) * kLanes; }

struct Softmax {
  /// The weights' factor, which makes them sum to 1.
  float share;
  float log_total;
};

/// Turns scores into weights, but for their factor.
Softmax softmax_row(float* scores, int64_t count) {
  return vectorized([=] {
    // As in LibTorch, a query that sees no key gets weights of zero.
    const float largest = largest_of(scores, count);
    const float highest = largest == -kInfinity ? 0 : largest;
    const float sum =
        sum_of(count, [=](int64_t at) { return scores[at] = exp_of(scores[at] - highest); });
    const float total = sum == 0 ? 1 : sum;
    return Softmax{.share = 1 / total, .log_total = highest + std::log(total)};
  });
}

/// Turns scores into weights, and the weights' gradient into that of the scores.
template <class Value>
void softmax_row_backward(float* scores, float* gradient, int64_t count, float log_total,
                          const Value* output, const float* output_gradient, int64_t features) {
  vectorized([=] {
    const float mean_gradient =
        sum_of(features, [=](int64_t at) { return load(output[at]) * output_gradient[at]; });
#pragma omp simd
    for (int64_t at = 0; at < count; ++at) {
      scores[at] = exp_of(scores[at] - log_total);
      gradient[at] = scores[at] * (gradient[at] - mean_gradient);
    }
  });
}

/// Heads are numbered through all samples.
template <class Value>
MatrixOf<Value> head_of(const Tensor& tensor, int64_t head) {
  return {.data = tensor.data_ptr<Value>() + (head / tensor.size(1) * tensor.stride(0)) +
                  (head % tensor.size(1) * tensor.stride(1)),
          .height = tensor.size(2),
          .width = tensor.size(3),
          .stride = tensor.stride(2)};
}

/// All tensors are [samples, heads, length, features], and the mask has a key for a feature.
struct Attention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor mask;
  bool causal;
  float scale;

  Attention(const Tensor& query, const Tensor& key, const Tensor& value,
            const MaybeTensor& given_mask, bool is_causal, std::optional<double> given_scale)
      : queries(as_rows(query)),
        keys(as_rows(key)),
        values(as_rows(value)),
        mask(is_given(given_mask) ? given_mask.value().expand(shape_of_scores(query, key))
                                  : Tensor()),
        causal(is_causal),
        scale(static_cast<float>(given_scale.value_or(1 / std::sqrt(query.size(3))))) {}

  static std::array<int64_t, 4> shape_of_scores(const Tensor& query, const Tensor& key) {
    return {query.size(0), query.size(1), query.size(2), key.size(2)};
  }
  int64_t group_size() const { return queries.size(1) / keys.size(1); }
};

/// One thread's scores, for a block of queries at a time.
template <class Value>
class Scorer {
 public:
  explicit Scorer(const Attention& attention)
      : all_(&attention),
        key_memory_(attention.keys.size(3), attention.keys.size(2)),
        query_memory_(scratch_matrix(kQueriesAtATime, attention.queries.size(3))),
        score_memory_(scratch_matrix(kQueriesAtATime, in_whole_lanes(attention.keys.size(2)))) {}

  void use_keys(int64_t group) { keys_ = key_memory_.pack(head_of<Value>(all_->keys, group).t()); }

  /// The scores of the queries from `first` on, up to the last key that any of them sees. Hidden
  /// keys, and the padding up to whole lanes, score minus infinity.
  Matrix score(int64_t head, int64_t first) {
    const int64_t count = std::min(kQueriesAtATime, all_->queries.size(2) - first);
    queries_ = Matrix::of(query_memory_).rows(0, count);
    copy_rows(queries_, head_of<Value>(all_->queries, head).rows(first, count));
    int64_t seen = all_->causal ? std::min(first + count, all_->keys.size(2)) : all_->keys.size(2);
    MatrixOf<Value> mask;
    if (all_->mask.defined()) {
      mask = head_of<Value>(all_->mask, head).rows(first, count);
      seen = visible_keys(mask.columns(0, seen));
    }
    const Matrix scores = Matrix::of(score_memory_).rows(0, count).columns(0, seen);
    multiply(in_whole_panels(scores), queries_, keys_, {.scale = all_->scale});
    for (int64_t row = 0; row < count; ++row) {
      if (mask.data != nullptr) {
        add_to(scores.row(row), mask.row(row), seen);
      }
      std::fill(scores.row(row) + (all_->causal ? std::min(first + row + 1, seen) : seen),
                scores.row(row) + in_whole_lanes(seen), -kInfinity);
    }
    return scores;
  }

  /// Those of the latest scores.
  const Matrix& queries() const { return queries_; }

  /// The rows have room for that, and it spares the product its slower last columns.
  static Matrix in_whole_panels(const Matrix& scores) {
    return scores.columns(0, at::divup(scores.width, panel_width()) * panel_width());
  }

 private:
  /// At least one, so that no product is empty.
  static int64_t visible_keys(const MatrixOf<Value>& mask) {
    int64_t seen = 1;
    for (int64_t row = mask.height - 1; row >= 0; --row) {
      const Value* values = mask.row(row);
      const float later = vectorized([=] {
        return sum_of(mask.width - seen, [=](int64_t at) {
          return load(values[seen + at]) == -kInfinity ? 0.F : 1.F;
        });
      });
      if (later > 0) {
        for (seen = mask.width; load(values[seen - 1]) == -kInfinity;) {
          --seen;
        }
      }
    }
    return seen;
  }

  const Attention* all_;
  PanelBuffer key_memory_;
  Tensor query_memory_;
  Tensor score_memory_;
  Panels keys_;
  Matrix queries_;
};

bool serves_attention(const Tensor& query, const Tensor& key, const Tensor& value, double dropout,
                      const MaybeTensor& mask) {
  // With few queries, as in generating, or with many keys, LibTorch's tiles suit the cache better.
  constexpr int64_t kFewestQueries = 16;
  constexpr int64_t kMostKeys = 4096;
  const auto fits = [&](const Tensor& added) {
    return hold_reals(added, query) && (added.dim() == 2 || added.dim() == 4) &&
           added.size(-1) == key.size(2) && added.stride(-1) == 1 &&
           at::is_expandable_to(added.sizes(), Attention::shape_of_scores(query, key));
  };
  return hold_reals(query, key, value) && (hold_floats(query) || !has_matrix_units()) &&
         dropout == 0 && query.dim() == 4 && key.dim() == 4 && key.sizes() == value.sizes() &&
         query.size(0) == key.size(0) && query.size(1) % key.size(1) == 0 &&
         query.size(3) == key.size(3) && query.size(2) >= kFewestQueries &&
         key.size(2) <= kMostKeys && query.size(0) * query.size(1) >= at::get_num_threads() &&
         (!is_given(mask) || fits(mask.value()));
}

/// With the heads inside the length, where the layers around attention want them.
Tensor empty_by_position(const Tensor& like, at::ScalarType type) {
  return at::empty({like.size(0), like.size(2), like.size(1), like.size(3)}, type).transpose(1, 2);
}

template <class Value>
void attend_heads(const Attention& all, const Tensor& output, const Tensor& log_totals,
                  int64_t first_head, int64_t end) {
  Scorer<Value> scorer(all);
  const PanelBuffer value_memory(all.values.size(2), all.values.size(3));
  const Tensor sum_memory = scratch_matrix(kQueriesAtATime, all.values.size(3));
  Panels values;
  for (int64_t head = first_head; head < end; ++head) {
    if (head == first_head || head % all.group_size() == 0) {
      scorer.use_keys(head / all.group_size());
      values = value_memory.pack(head_of<Value>(all.values, head / all.group_size()));
    }
    const Matrix logs = head_of<float>(log_totals, head);
    for (int64_t first = 0; first < logs.height; first += kQueriesAtATime) {
      const Matrix weights = scorer.score(head, first);
      std::array<float, kQueriesAtATime> shares{};
      for (int64_t row = 0; row < weights.height; ++row) {
        const Softmax softmax = softmax_row(weights.row(row), in_whole_lanes(weights.width));
        shares.begin()[row] = softmax.share;
        *logs.row(first + row) = softmax.log_total;
      }
      const Matrix sums = Matrix::of(sum_memory).rows(0, weights.height);
      multiply(sums, weights, values);
      vectorized(
          [sums, factors = shares.data(), results = head_of<Value>(output, head).from(first, 0)] {
            for (int64_t row = 0; row < sums.height; ++row) {
              Value* to = results.row(row);
              const float* from = sums.row(row);
#pragma omp simd
              for (int64_t at = 0; at < sums.width; ++at) {
                store(to[at], from[at] * factors[row]);
              }
            }
          });
    }
  }
}

std::tuple<Tensor, Tensor> attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  double dropout, bool causal, const MaybeTensor& mask,
                                  std::optional<double> scale) {
  if (!serves_attention(query, key, value, dropout, mask)) {
    return at::cpu::_scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout, causal,
                                                                mask, scale);
  }
  const Attention all(query, key, value, mask, causal, scale);
  // As in LibTorch, the result is laid out like the query, and callers may view() it so.
  const Tensor output = as_rows(at::empty_like(query));
  const Tensor log_totals = empty_by_position(query.narrow(3, 0, 1), at::kFloat);
  at::parallel_for(0, query.size(0) * query.size(1), 1, [&](int64_t first, int64_t end) {
    with_type(query.scalar_type(),
              [&]<class Value>() { attend_heads<Value>(all, output, log_totals, first, end); });
  });
  return {output, log_totals.squeeze(3)};
}

struct AttentionBackward : Attention {
  Tensor output;
  Tensor output_gradient;
  Tensor log_totals;
  /// The heads that one thread takes together. They share keys, and so add to the same gradients.
  /// Where whole groups would leave threads idle, each head gets gradients of its own.
  int64_t together = keys.size(0) * keys.size(1) % at::get_num_threads() == 0 ? group_size() : 1;
  Tensor query_gradient = empty_by_position(queries, queries.scalar_type());
  Tensor key_gradient = empty_like_keys();
  Tensor value_gradient = empty_like_keys();

  Tensor empty_like_keys() const {
    return empty_by_position(keys.narrow(1, 0, 1).expand({-1, queries.size(1) / together, -1, -1}),
                             keys.scalar_type());
  }
  Tensor summed_by_group(const Tensor& gradient) const {
    return together == group_size()
               ? gradient
               : gradient.transpose(1, 2).unflatten(2, {-1, group_size()}).sum(3).transpose(1, 2);
  }
};

/// One thread's share of the backward pass.
template <class Value>
class HeadGradients {
 public:
  explicit HeadGradients(const AttentionBackward& all) : all_(&all), scorer_(all) {}

  /// For the heads that go together under this number.
  void compute(int64_t unit) {
    const int64_t group = unit * all_->together / all_->group_size();
    scorer_.use_keys(group);
    keys_ = key_memory_.pack(head_of<Value>(all_->keys, group));
    values_ = value_memory_.pack(head_of<Value>(all_->values, group).t());
    const Matrix sums = Matrix::of(sum_memory_);
    std::fill_n(sums.data, ((sums.height - 1) * sums.stride) + sums.width, 0);
    for (int64_t head = unit * all_->together; head < (unit + 1) * all_->together; ++head) {
      for (int64_t first = 0; first < all_->queries.size(2); first += kQueriesAtATime) {
        add_block(head, first);
      }
    }
    copy_rows(head_of<Value>(all_->key_gradient, unit), sums.rows(0, length_));
    copy_rows(head_of<Value>(all_->value_gradient, unit), sums.rows(length_, length_));
  }

 private:
  void add_block(int64_t head, int64_t first) {
    const Matrix weights = scorer_.score(head, first);
    const Matrix slopes =
        Matrix::of(slope_memory_).rows(0, weights.height).columns(0, weights.width);
    const Matrix block = Matrix::of(block_memory_).rows(0, weights.height);
    copy_rows(block, head_of<Value>(all_->output_gradient, head).rows(first, block.height));
    multiply(Scorer<Value>::in_whole_panels(slopes), block, values_);
    const MatrixOf<Value> outputs = head_of<Value>(all_->output, head);
    const Matrix logs = head_of<float>(all_->log_totals, head);
    for (int64_t row = 0; row < weights.height; ++row) {
      softmax_row_backward(weights.row(row), slopes.row(row), in_whole_lanes(weights.width),
                           *logs.row(first + row), outputs.row(first + row), block.row(row),
                           block.width);
    }
    const Matrix sums = Matrix::of(sum_memory_);
    multiply(sums.rows(length_, weights.width), weights.t(), block, {.accumulates = true});
    multiply(sums.rows(0, weights.width), slopes.t(), scorer_.queries(),
             {.scale = all_->scale, .accumulates = true});
    multiply(block, slopes, keys_, {.scale = all_->scale});
    copy_rows(head_of<Value>(all_->query_gradient, head).from(first, 0), block);
  }

  const AttentionBackward* all_;
  Scorer<Value> scorer_;
  int64_t length_ = all_->keys.size(2);
  int64_t features_ = all_->keys.size(3);
  PanelBuffer key_memory_{length_, features_};
  PanelBuffer value_memory_{features_, length_};
  Tensor block_memory_ = scratch_matrix(kQueriesAtATime, features_);
  Tensor slope_memory_ = scratch_matrix(kQueriesAtATime, in_whole_lanes(length_)).zero_();
  /// The keys' gradient, and below it that of the values.
  Tensor sum_memory_ = scratch_matrix(2 * length_, features_);
  Panels keys_;
  Panels values_;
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
  const AttentionBackward all{Attention(query, key, value, mask, causal, scale), as_rows(output),
                              as_rows(gradient), log_totals.unsqueeze(3)};
  at::parallel_for(0, query.size(0) * query.size(1) / all.together, 1,
                   [&](int64_t first, int64_t end) {
                     with_type(query.scalar_type(), [&]<class Value>() {
                       HeadGradients<Value> gradients(all);
                       for (int64_t unit = first; unit < end; ++unit) {
                         gradients.compute(unit);
                       }
                     });
                   });
  return {all.query_gradient, all.summed_by_group(all.key_gradient),
          all.summed_by_group(all.value_gradient)};
}

}  // namespace

void add_attention(torch::Library& library) {
  library.impl("_scaled_dot_product_flash_attention_for_cpu", TORCH_FN(attend));
  library.impl("_scaled_dot_product_flash_attention_for_cpu_backward", TORCH_FN(attend_backward));
}

}  // namespace trainer::cpu_kernels
