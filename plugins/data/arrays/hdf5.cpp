#include <ATen/ATen.h>
#include <hdf5.h>

#include <list>
#include <mutex>

#include "../refuse.h"
#include "array.h"

namespace data {
namespace {

/// The unpacked chunks that one array keeps.
constexpr int64_t kCachedBytes = int64_t{128} << 20U;

/// Held for every call, since not every build of HDF5 is safe for threads. It also keeps HDF5 from
/// printing its errors.
class Hdf5Lock {
 public:
  Hdf5Lock() : lock_(mutex()) { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

 private:
  static std::recursive_mutex& mutex() {
    static std::recursive_mutex one;
    return one;
  }

  std::scoped_lock<std::recursive_mutex> lock_;
};

template <class Result>
Result checked(Result result) {
  if (result < 0) {
    std::string reason;
    H5Ewalk2(
        H5E_DEFAULT, H5E_WALK_DOWNWARD,
        [](unsigned /*depth*/, const H5E_error2_t* error, void* text) {
          *static_cast<std::string*>(text) = error->desc == nullptr ? "" : error->desc;
          return 0;
        },
        &reason);
    refuse("HDF5 cannot read it: ", reason);
  }
  return result;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const Hdf5Lock lock;
    H5Idec_ref(id_);
  }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

std::vector<std::string> datasets_in(hid_t file) {
  std::vector<std::string> keys;
  checked(H5Lvisit2(
      file, H5_INDEX_NAME, H5_ITER_INC,
      [](hid_t root, const char* name, const H5L_info2_t* /*link*/, void* found) {
        if (H5O_info2_t info;
            H5Oget_info_by_name3(root, name, &info, H5O_INFO_BASIC, H5P_DEFAULT) >= 0 &&
            info.type == H5O_TYPE_DATASET) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(name);
        }
        return 0;
      },
      &keys));
  return keys;
}

at::ScalarType scalar_type_of(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_ENUM) {  // as h5py stores booleans
    return H5Tget_member_index(type, "TRUE") >= 0 && H5Tget_size(type) == 1
               ? at::kBool
               : scalar_type_of(*Handle(H5Tget_super(type)));
  }
  const Handle little(H5Tcopy(type));
  if (kind == H5T_INTEGER || kind == H5T_FLOAT) {
    checked(H5Tset_order(*little, H5T_ORDER_LE));
  }
  for (const auto& [known, scalar] : {std::pair{H5T_STD_I8LE, at::kChar},
                                      {H5T_STD_I16LE, at::kShort},
                                      {H5T_STD_I32LE, at::kInt},
                                      {H5T_STD_I64LE, at::kLong},
                                      {H5T_STD_U8LE, at::kByte},
                                      {H5T_STD_U16LE, at::kUInt16},
                                      {H5T_STD_U32LE, at::kUInt32},
                                      {H5T_STD_U64LE, at::kUInt64},
                                      {H5T_IEEE_F16LE, at::kHalf},
                                      {H5T_IEEE_F32LE, at::kFloat},
                                      {H5T_IEEE_F64LE, at::kDouble}}) {
    if (H5Tequal(*little, known) > 0) {
      return scalar;
    }
  }
  refuse("its values are not plain integers or reals; for text and for records, use data.Table");
}

/// One array of an HDF5 file. It is made under the lock.
struct Hdf5Dataset {
  Handle id;
  Handle type{H5Dget_type(*id)};
  Handle settings{H5Dget_create_plist(*id)};
  Layout layout;

  explicit Hdf5Dataset(hid_t opened) : id(opened) {
    const Handle space(H5Dget_space(*id));
    std::array<hsize_t, H5S_MAX_RANK> sides{};
    const int rank = checked(H5Sget_simple_extent_dims(*space, sides.data(), nullptr));
    layout = {.type = scalar_type_of(*type),
              .shape = {sides.begin(), sides.begin() + rank},
              .big_endian = H5Tget_order(*type) == H5T_ORDER_BE};
    for (int number = 0; number < H5Pget_nfilters(*settings); ++number) {
      std::array<char, 64> name{};
      const H5Z_filter_t filter =
          H5Pget_filter2(*settings, static_cast<unsigned>(number), nullptr, nullptr, nullptr,
                         name.size() - 1, name.data(), nullptr);
      if (H5Zfilter_avail(filter) <= 0) {
        refuse(
            "it is compressed with the filter ", filter, " ", in_quotes(name.data()),
            ", which HDF5 itself lacks\nsave it with compression=\"gzip\", or name a folder with "
            "that filter's plugin in HDF5_PLUGIN_PATH");
      }
    }
  }

  /// The rows from `first` on, as they are stored.
  void read(int64_t first, int64_t count, void* target) const {
    const Hdf5Lock lock;
    std::vector<hsize_t> start(layout.shape.size());
    std::vector<hsize_t> sides(layout.shape.begin(), layout.shape.end());
    start.front() = static_cast<hsize_t>(first);
    sides.front() = static_cast<hsize_t>(count);
    const Handle part(H5Dget_space(*id));
    checked(
        H5Sselect_hyperslab(*part, H5S_SELECT_SET, start.data(), nullptr, sides.data(), nullptr));
    const Handle memory(H5Screate_simple(static_cast<int>(sides.size()), sides.data(), nullptr));
    checked(H5Dread(*id, *type, *memory, *part, H5P_DEFAULT, target));
  }
};

/// A chunk is unpacked whole, so the rows are read a band of chunks at a time, and kept a while.
class ChunkedArray : public Array {
 public:
  explicit ChunkedArray(std::unique_ptr<Hdf5Dataset> dataset)
      : Array(dataset->layout), dataset_(std::move(dataset)) {
    // Without chunks, as in a virtual dataset, any number of rows will do.
    constexpr int64_t kFewestBytes = 65536;
    std::array<hsize_t, H5S_MAX_RANK> chunk{1};
    H5Pget_chunk(*dataset_->settings, H5S_MAX_RANK, chunk.data());
    const auto chunk_rows = std::clamp<int64_t>(static_cast<int64_t>(chunk.front()), 1, size());
    const int64_t chunks = std::max<int64_t>(kFewestBytes / row_bytes() / chunk_rows, 1);
    band_rows_ =
        std::min(chunks * chunk_rows, std::max<int64_t>(kCachedBytes / 4 / row_bytes(), 1));
    most_bands_ = std::max<int64_t>(kCachedBytes / (band_rows_ * row_bytes()), 2);
  }

  std::optional<Runs> runs() const override {
    if (layout().bytes() <= kCachedBytes / 2) {
      return std::nullopt;
    }
    return Runs{.rows = band_rows_, .at_once = most_bands_ / 2};
  }

 protected:
  at::Tensor bytes_of(std::span<const int64_t> rows) const override {
    const at::Tensor bytes = at::empty({std::ssize(rows), row_bytes()}, at::kByte);
    auto* target = bytes.data_ptr<uint8_t>();
    const std::scoped_lock lock(mutex_);
    for (const int64_t row : rows) {
      const auto* first = band(row / band_rows_).const_data_ptr<uint8_t>();
      target = std::copy_n(first + (row % band_rows_ * row_bytes()), row_bytes(), target);
    }
    return bytes;
  }

 private:
  using Bands = std::list<std::pair<int64_t, at::Tensor>>;

  const at::Tensor& band(int64_t number) const {
    if (const auto found = places_.find(number); found != places_.end()) {
      bands_.splice(bands_.begin(), bands_, found->second);
      return bands_.front().second;
    }
    at::Tensor bytes;
    if (std::ssize(bands_) < most_bands_) {
      bytes = at::empty({band_rows_ * row_bytes()}, at::kByte);
    } else {
      bytes = bands_.back().second;
      places_.erase(bands_.back().first);
      bands_.pop_back();
    }
    const int64_t first = number * band_rows_;
    dataset_->read(first, std::min(band_rows_, size() - first), bytes.data_ptr());
    places_[number] = bands_.emplace(bands_.begin(), number, bytes);
    return bands_.front().second;
  }

  std::unique_ptr<Hdf5Dataset> dataset_;
  int64_t band_rows_ = 1;
  int64_t most_bands_ = 2;
  mutable std::mutex mutex_;
  /// The latest to be used comes first.
  mutable Bands bands_;
  mutable std::unordered_map<int64_t, Bands::iterator> places_;
};

}  // namespace

std::unique_ptr<Array> open_hdf5(const fs::path& file, const ArrayKey& wanted) {
  const Hdf5Lock lock;
  if (H5Fis_accessible(file.c_str(), H5P_DEFAULT) <= 0) {
    return nullptr;
  }
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  // Listing a file of many arrays is slow, and is needed only if the key does not lead to one.
  hid_t id = wanted.key.empty() ? -1 : H5Dopen2(*opened, wanted.key.c_str(), H5P_DEFAULT);
  if (id < 0) {
    id = H5Dopen2(*opened, wanted.among(datasets_in(*opened)).c_str(), H5P_DEFAULT);
  }
  auto dataset = std::make_unique<Hdf5Dataset>(id);
  // A link may lead into another file.
  std::string home(static_cast<std::size_t>(checked(H5Fget_name(id, nullptr, 0))), '\0');
  H5Fget_name(id, home.data(), home.size() + 1);
  if (const haddr_t offset = H5Dget_offset(id);
      offset != HADDR_UNDEF && offset <= INT64_MAX && H5Dget_storage_size(id) > 0) {
    dataset->layout.offset = static_cast<int64_t>(offset);
    return stored_array(home, dataset->layout);
  }
  return std::make_unique<ChunkedArray>(std::move(dataset));
}

}  // namespace data
