#include "plugins/runtime/cpu_kernels/product.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <memory>

#include "plugins/runtime/cpu_kernels/allocator.h"
#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/tiles.h"

namespace trainer::cpu_kernels {
namespace {

/// A block of the right operand stays in the second-level cache, while each tile's rows of the left
/// one are in the first.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockArea = kBlockDepth * 384;
/// A transposed left operand is copied this many rows at a time, each tile's padded to eight.
constexpr int64_t kCopiedRows = 16 * kTileRows;
constexpr int64_t kPaddedTileRows = 8;
/// The multiply-adds that are worth waking another thread for.
constexpr int64_t kProductGrain = int64_t{1} << 17U;
/// With so few rows, packing the right operand would take much of the time.
constexpr int64_t kFewRows = 128;
/// The rows for each thread from which threads share them, and the floats that they then pack.
constexpr int64_t kSharedRows = 384;
constexpr int64_t kLargestPacked = int64_t{1} << 21U;
constexpr int64_t kTurnedColumns = 64 * kTileRows;

/// On a huge page, since small ones would fill the sets of the cache unevenly.
struct alignas(kHugePageBytes) Workspace {
  /// Panels have a spare row, which is a large share of the shallowest blocks.
  std::array<float, kBlockArea + (kBlockArea / kLineFloats)> right;
  std::array<float, (kBlockDepth + 2) * kPaddedTileRows * kCopiedRows / kTileRows> left;
  std::array<float, kFewRows * kTurnedColumns> transposed_result;

  static Workspace& of_this_thread() {
    static thread_local const auto own = [] {
      auto memory = std::make_unique_for_overwrite<Workspace>();
      ::madvise(memory.get(), sizeof(Workspace), MADV_HUGEPAGE);
      return memory;
    }();
    return *own;
  }
};

/// The size of equal blocks, of at most `limit`, that cover `size`. Both are multiples of `unit`.
int64_t even_block(int64_t size, int64_t limit, int64_t unit) {
  return at::divup(at::divup(size, at::divup(size, limit)), unit) * unit;
}

/// Gives each tile of a transposed matrix its values in one piece, `tile_step` after the last's.
void copy_tiles(const Matrix& left, float* memory, int64_t tile_step) {
  vectorized([=] {
    constexpr int64_t kAhead = 8;
    for (int64_t at = 0; at < left.width; ++at) {
      const float* from = left.data + (at * left.stride);
      const float* ahead = left.data + (std::min(at + kAhead, left.width - 1) * left.stride);
      for (int64_t row = 0; row < left.height; row += kLineFloats) {
        __builtin_prefetch(ahead + row);
      }
      float* to = memory + (at * kPaddedTileRows);
      int64_t row = 0;
      for (; row + kPaddedTileRows <= left.height; row += kTileRows, to += tile_step) {
        std::memcpy(to, from + row, kPaddedTileRows * sizeof(float));
      }
      // A copy of eight would read past the last row.
      for (int64_t rest = 0; row + rest < left.height; ++rest) {
        to[(rest / kTileRows * tile_step) + (rest % kTileRows)] = from[row + rest];
      }
    }
  });
}

void multiply_block(const Matrix& result, const Matrix& left, const Panels& right,
                    const Epilogue& epilogue) {
  // Read where it is, a transposed operand takes a line of the cache for each of its columns.
  if (!left.transposed || left.stride <= kLineFloats || result.width <= 2 * panel_width() ||
      (left.width <= kFewRows && !left.crowds_cache())) {
    multiply_tiles(result, left, left.row(kTileRows) - left.data, right, epilogue);
    return;
  }
  const int64_t tile_step = (left.width + 2) * kPaddedTileRows;
  Matrix copy = left;
  copy.data = Workspace::of_this_thread().left.data();
  copy.stride = kPaddedTileRows;
  for (int64_t row = 0; row < result.height; row += kCopiedRows) {
    const int64_t count = std::min(kCopiedRows, result.height - row);
    copy_tiles(left.rows(row, count), copy.data, tile_step);
    multiply_tiles(result.rows(row, count), copy, tile_step, right, epilogue);
  }
}

/// The block of the right operand that starts at its corner and has this size.
template <class Right>
Panels panels_of(const Right& right, int64_t depth, const Matrix& result) {
  if constexpr (std::same_as<Right, Panels>) {
    return right;
  } else {
    const Right block = right.rows(0, depth).columns(0, result.width);
    if constexpr (std::same_as<Right, Matrix>) {
      if ((result.height <= kFewRows || block.stride <= kFewRows) && !block.transposed &&
          !block.crowds_cache() && block.width % panel_width() == 0) {
        return Panels::in_place(block);
      }
    }
    return Panels::pack(block, Workspace::of_this_thread().right.data());
  }
}

template <class Right>
void multiply_by_blocks(const Matrix& result, const Matrix& left, const Right& right,
                        const Epilogue& epilogue) {
  const int64_t depth = even_block(left.width, kBlockDepth, kLineFloats);
  const int64_t width =
      even_block(result.width, kBlockArea / depth / panel_width() * panel_width(), panel_width());
  for (int64_t column = 0; column < result.width; column += width) {
    const Matrix part = result.columns(column, std::min(width, result.width - column));
    Epilogue own = epilogue.from(column);
    for (int64_t row = 0; row < left.width; row += depth) {
      const int64_t rows = std::min(depth, left.width - row);
      multiply_block(part, left.columns(row, rows), panels_of(right.from(row, column), rows, part),
                     own);
      own.accumulates = true;
    }
  }
}

/// A single part stays outside a parallel region, which costs a microsecond to enter.
template <class Work>
void for_each_part(int64_t parts, const Work& work) {
  const auto range = [&](int64_t first, int64_t end) {
    for (int64_t part = first; part < end; ++part) {
      work(part);
    }
  };
  parts == 1 ? range(0, 1) : at::parallel_for(0, parts, 1, range);
}

/// For a small batch through a linear layer. The transposed product packs the batch, and reads the
/// larger weight where it is.
void multiply_transposed(const Matrix& result, const Matrix& left, const Matrix& right,
                         const Epilogue& epilogue) {
  for (int64_t column = 0; column < result.width; column += kTurnedColumns) {
    const Matrix part = result.columns(column, std::min(kTurnedColumns, result.width - column));
    const Matrix turned{.data = Workspace::of_this_thread().transposed_result.data(),
                        .height = part.width,
                        .width = part.height,
                        .stride = at::divup(part.height, kLineFloats) * kLineFloats};
    multiply_by_blocks(turned, right.columns(column, part.width).t(), left.t(),
                       {.scale = epilogue.scale});
    copy_transposed(part, turned.t());
    for (int64_t row = 0; epilogue.bias != nullptr && row < part.height; ++row) {
      add_to(part.row(row), epilogue.bias + column, part.width);
    }
  }
}

template <class Right>
void split_result(int64_t threads, const Matrix& result, const Matrix& left, const Right& right,
                  const Epilogue& epilogue) {
  const bool turns = [&] {
    if constexpr (std::same_as<Right, Matrix>) {
      return right.transposed && !epilogue.accumulates && result.height <= kFewRows &&
             result.width >= 2 * result.height;
    } else {
      return false;
    }
  }();
  // Threads that write parts of the same rows slow each other down, so they take whole rows while
  // each has enough of them to repay packing.
  int64_t down = turns ? 1 : threads;
  while (down > 1 && (threads % down != 0 ||
                      (result.height < down * kCopiedRows && result.height < result.width))) {
    --down;
  }
  const int64_t across = threads / down;
  const int64_t rows = at::divup(result.height, 2 * down) * 2;
  const int64_t columns = at::divup(result.width, panel_width() * across) * panel_width();
  for_each_part(threads, [&](int64_t part) {
    const int64_t row = part / across * rows;
    const int64_t column = part % across * columns;
    if (row >= result.height || column >= result.width) {
      return;
    }
    const Matrix own = result.rows(row, std::min(rows, result.height - row))
                           .columns(column, std::min(columns, result.width - column));
    const Right own_right = right.from(0, column);
    if constexpr (std::same_as<Right, Matrix>) {
      if (turns) {
        multiply_transposed(own, left.rows(row, own.height), own_right, epilogue.from(column));
        return;
      }
    }
    multiply_by_blocks(own, left.rows(row, own.height), own_right, epilogue.from(column));
  });
}

/// For a small result of a long sum, such as a weight's gradient. No operand is read twice.
template <class Right>
void split_depth(int64_t threads, const Matrix& result, const Matrix& left, const Right& right,
                 const Epilogue& epilogue) {
  if constexpr (std::same_as<Right, Matrix>) {
    // A wide result would have its left operand copied again for each block of columns.
    if (left.transposed && !right.transposed && !epilogue.accumulates && epilogue.bias == nullptr &&
        result.width > std::max(result.height, kBlockArea / kBlockDepth)) {
      const at::Tensor turned = scratch_matrix(result.width, result.height);
      split_depth(threads, Matrix::of(turned), right.t(), left.t(), epilogue);
      at::parallel_for(0, result.height, kCopiedRows, [&](int64_t first, int64_t end) {
        copy_transposed(result.rows(first, end - first),
                        Matrix::of(turned).t().rows(first, end - first));
      });
      return;
    }
  }
  const at::Tensor memory = scratch_matrix((threads - 1) * result.height, result.width);
  const Matrix others = Matrix::of(memory);
  for_each_part(threads, [&](int64_t part) {
    const int64_t first = left.width * part / threads;
    const int64_t count = (left.width * (part + 1) / threads) - first;
    multiply_by_blocks(part == 0 ? result : others.rows((part - 1) * result.height, result.height),
                       left.columns(first, count), right.from(first, 0),
                       part == 0 ? epilogue : Epilogue{.scale = epilogue.scale});
  });
  for_each_row(result.height, result.width, [&](int64_t row) {
    for (int64_t other = row; other < others.height; other += result.height) {
      add_to(result.row(row), others.row(other), result.width);
    }
  });
}

/// For a tall result. Threads take the next few rows whenever they are free, since on a shared
/// machine one of them is often slower. Who computes a row does not change its bits.
void share_rows(int64_t threads, const Matrix& result, const Matrix& left, const Panels& right,
                const Epilogue& epilogue) {
  std::atomic<int64_t> taken = 0;
  for_each_part(threads, [&](int64_t /*part*/) {
    for (int64_t first = taken; first < result.height;) {
      // Long shares use each block of the right operand many times, and short ones end together.
      const int64_t tiles =
          std::clamp<int64_t>((result.height - first) / kTileRows / (2 * threads), 8, 64);
      const int64_t count = std::min(tiles * kTileRows, result.height - first);
      if (taken.compare_exchange_weak(first, first + count)) {
        multiply_by_blocks(result.rows(first, count), left.rows(first, count), right, epilogue);
        first = taken;
      }
    }
  });
}

/// All threads use one packed copy of the right operand.
template <class Value>
void share_rows(int64_t threads, const Matrix& result, const Matrix& left,
                const MatrixOf<Value>& right, const Epilogue& epilogue) {
  const at::Tensor memory = at::empty({Panels::size_for(left.width, result.width)}, at::kFloat);
  const int64_t columns = at::divup(result.width, panel_width() * threads) * panel_width();
  Panels all;
  for_each_part(at::divup(result.width, columns), [&](int64_t part) {
    const int64_t first = part * columns;
    const Panels own = Panels::pack(right.columns(first, std::min(columns, result.width - first)),
                                    memory.data_ptr<float>() + Panels::size_for(left.width, first));
    if (part == 0) {
      all = own;
    }
  });
  share_rows(threads, result, left, all, epilogue);
}

}  // namespace

template <class Right>
void multiply(const Matrix& result, const Matrix& left, const Right& right,
              const Epilogue& epilogue) {
  const int64_t area = result.height * result.width;
  const int64_t threads =
      at::in_parallel_region()
          ? 1
          : std::min<int64_t>(at::get_num_threads(), 1 + (area * left.width / kProductGrain));
  if (threads > 1 && left.width >= threads * 2 * kBlockDepth &&
      area * threads <= left.width * std::min(result.height, result.width)) {
    split_depth(threads, result, left, right, epilogue);
  } else if (threads > 1 && !left.transposed && result.height >= threads * kSharedRows &&
             left.width * result.width <= kLargestPacked) {
    share_rows(threads, result, left, right, epilogue);
  } else {
    split_result(threads, result, left, right, epilogue);
  }
}

template void multiply(const Matrix&, const Matrix&, const Panels&, const Epilogue&);
template void multiply(const Matrix&, const Matrix&, const Matrix&, const Epilogue&);
template void multiply(const Matrix&, const Matrix&, const MatrixOf<at::BFloat16>&,
                       const Epilogue&);

}  // namespace trainer::cpu_kernels
