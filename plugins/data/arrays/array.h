#pragma once

#include <span>

#include "../input_file.h"
#include "layout.h"

namespace data {

/// An array of up to this size is held in memory.
constexpr int64_t kMaxHeldBytes = int64_t{64} << 20U;

/// An array in a file, with samples along its first dimension. Any thread may read it.
class Array {
 public:
  /// How an array must be read to be fast: `rows` in sequence, in at most `at_once` places.
  struct Runs {
    int64_t rows = 0;
    int64_t at_once = 0;
  };

  /// Throws if there are no samples.
  explicit Array(Layout layout);
  virtual ~Array() = default;

  const Layout& layout() const { return layout_; }
  int64_t size() const { return layout_.shape.front(); }
  int64_t row_bytes() const { return row_bytes_; }
  at::Tensor read(std::span<const int64_t> rows) const { return layout_.values_of(bytes_of(rows)); }
  /// None if any order is as fast.
  virtual std::optional<Runs> runs() const { return std::nullopt; }

 protected:
  /// A new tensor of bytes in C order, with the rows as its first dimension.
  virtual at::Tensor bytes_of(std::span<const int64_t> rows) const = 0;

 private:
  Layout layout_;
  int64_t row_bytes_ = 0;
};

/// Which of a file's arrays is wanted.
struct ArrayKey {
  /// As the config gives it, or empty.
  std::string key;
  /// The tensor's name, which serves without a key.
  std::string name;
  /// For --predict, whose files need not have the keys of the config's.
  bool may_differ = false;
  /// Other tensors come from the same file, so its only array cannot be taken for this one.
  bool has_siblings = false;

  /// One of `keys`. Throws, listing them, if none fits.
  std::string among(const std::vector<std::string>& keys) const;
};

/// An npy, npz, safetensors or HDF5 file, by its content. Throws BadData, without the file's name.
std::unique_ptr<Array> open_array(const fs::path& file, const ArrayKey& wanted);

std::unique_ptr<Array> open_npz(const fs::path& file, const ArrayKey& wanted);
/// Null for a file of another type.
std::unique_ptr<Array> open_hdf5(const fs::path& file, const ArrayKey& wanted);
/// An array whose values lie in the file as they are.
std::unique_ptr<Array> stored_array(const fs::path& file, const Layout& layout);
/// The same in memory, at `bytes` + `layout.offset`.
std::unique_ptr<Array> held_array(std::shared_ptr<const char> bytes, const Layout& layout);
/// Memory that is not touched before it is filled.
std::shared_ptr<char> allocate(int64_t bytes);

}  // namespace data
