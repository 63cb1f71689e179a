#include "plugins/runtime/cpu_kernels/tiles.h"

#include <cstring>

namespace trainer::cpu_kernels {
namespace {

/// The part of a product that is summed in twelve registers: up to six rows of one panel.
template <int kWidth, int kRows>
struct Tile {
  using Vector [[gnu::vector_size(kWidth * sizeof(float))]] = float;
  static_assert(sizeof(Vector) == kWidth * sizeof(float));
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a template argument loses the attribute in GCC.
  Vector sums[kRows][2] = {};

  /// Each row's factors are at its offset from `factors`, and `step` apart.
  [[gnu::always_inline]] void add_products(const float* factors, const int64_t* offsets,
                                           int64_t step, const Panels& right, int64_t depth) {
    const float* panel = right.data;
    // Unrolled, it would need more registers for addresses than there are.
#pragma GCC unroll 1
    for (; depth > 0; --depth, factors += step, panel += right.row_step) {
      Vector low;
      Vector high;
      std::memcpy(&low, panel, sizeof low);
      std::memcpy(&high, panel + kWidth, sizeof high);
#pragma GCC unroll 6
      for (int64_t row = 0; row < kRows; ++row) {
        sums[row][0] += factors[offsets[row]] * low;
        sums[row][1] += factors[offsets[row]] * high;
      }
    }
  }

  /// With `before`, that is added. Its rows are `before_stride` apart.
  [[gnu::always_inline]] void write(float* result, int64_t stride, bool has_all_rows, float scale,
                                    const float* before, int64_t before_stride) const {
#pragma GCC unroll 6
    for (int64_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
      for (int64_t half = 0; half < 2; ++half) {
        Vector values = {};
        if (row < kRows - 1 || has_all_rows) {
          if (before != nullptr) {
            std::memcpy(&values, before + (row * before_stride) + (half * kWidth), sizeof values);
          }
          values += scale * sums[row][half];
          std::memcpy(result + (row * stride) + (half * kWidth), &values, sizeof values);
        }
      }
    }
  }
};

/// The caches, as __builtin_prefetch numbers them.
constexpr int kFirstLevel = 3;
constexpr int kSecondLevel = 2;

template <int kRows, int kCache>
[[gnu::always_inline]] inline void prefetch_rows(const float* first, int64_t stride) {
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) {
    __builtin_prefetch(first + (row * stride), /*for writing*/ 0, kCache);
  }
}

/// For whole panels, and either a multiple of kRows rows or one less than kRows.
template <int kRows>
void multiply_whole_tiles(const Matrix& result, const Matrix& left, int64_t tile_step,
                          const Panels& right, const Epilogue& epilogue) {
  vectorized([&]<int kWidth>() {
    std::array<int64_t, kRows> offsets{};
    for (int64_t row = 0; int64_t& offset : offsets) {
      offset = left.row(std::min(row++, result.height - 1)) - left.data;
    }
    const int64_t step = left.transposed ? left.stride : 1;
    const int64_t stride = result.stride;
    const float* factors = left.data;
    for (int64_t first = 0; first < result.height; first += kRows, factors += tile_step) {
      // Meanwhile, the next tile's rows of the left operand are fetched.
      const int64_t ahead = left.transposed || first + kRows >= result.height ? 0 : left.width;
      Panels panel = right;
      for (int64_t column = 0; column < result.width; column += int64_t{2} * kWidth) {
        float* own = result.data + (first * stride) + column;
        prefetch_rows<kRows, kFirstLevel>(own + kWidth, stride);
        if (column < ahead) {
          prefetch_rows<kRows, kSecondLevel>(factors + tile_step + column, left.stride);
        }
        Tile<kWidth, kRows> tile;
        tile.add_products(factors, offsets.data(), step, panel, left.width);
        tile.write(own, stride, result.height >= kRows, epilogue.scale,
                   epilogue.accumulates ? own : epilogue.from(column).bias,
                   epilogue.accumulates ? stride : 0);
        panel.data += right.panel_step;
      }
    }
  });
}

void multiply_whole_panels(const Matrix& result, const Matrix& left, int64_t tile_step,
                           const Panels& right, const Epilogue& epilogue) {
  const int64_t rest = result.height % kTileRows;
  const int64_t whole = result.height - rest;
  if (whole > 0) {
    multiply_whole_tiles<kTileRows>(result.rows(0, whole), left, tile_step, right, epilogue);
  }
  if (rest > 0) {
    constexpr std::array kByRows = {multiply_whole_tiles<2>, multiply_whole_tiles<4>,
                                    multiply_whole_tiles<kTileRows>};
    kByRows.begin()[(rest - 1) / 2](result.rows(whole, rest),
                                    left.moved(whole / kTileRows * tile_step), tile_step, right,
                                    epilogue);
  }
}

/// The result is narrower than a panel, so it goes through one of full width.
void multiply_last_panel(const Matrix& result, const Matrix& left, int64_t tile_step,
                         const Panels& right, const Epilogue& epilogue) {
  constexpr int64_t kWidestPanel = 32;
  constexpr int64_t kTilesAtATime = 8;
  std::array<float, kTilesAtATime * kTileRows * kWidestPanel> values;
  for (int64_t tile = 0; tile * kTileRows < result.height; tile += kTilesAtATime) {
    const int64_t count = std::min(kTilesAtATime * kTileRows, result.height - (tile * kTileRows));
    const Matrix wide{
        .data = values.data(), .height = count, .width = panel_width(), .stride = kWidestPanel};
    multiply_whole_panels(wide, left.moved(tile * tile_step), tile_step, right,
                          {.scale = epilogue.scale});
    for (int64_t row = 0; row < count; ++row) {
      float* own = result.row((tile * kTileRows) + row);
      const float* before = epilogue.accumulates ? own : epilogue.bias;
      for (int64_t at = 0; at < result.width; ++at) {
        own[at] = wide.row(row)[at] + (before == nullptr ? 0 : before[at]);
      }
    }
  }
}

}  // namespace

void multiply_tiles(const Matrix& result, const Matrix& left, int64_t tile_step,
                    const Panels& right, const Epilogue& epilogue) {
  const int64_t whole = result.width / panel_width() * panel_width();
  if (whole > 0) {
    multiply_whole_panels(result.columns(0, whole), left, tile_step, right, epilogue);
  }
  if (whole < result.width) {
    multiply_last_panel(result.from(0, whole), left, tile_step, right.from(0, whole),
                        epilogue.from(whole));
  }
}

}  // namespace trainer::cpu_kernels
