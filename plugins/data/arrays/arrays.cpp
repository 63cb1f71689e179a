#include "arrays.h"

#include <mutex>

#include "../../common/batched_dataset.h"
#include "../../common/files.h"
#include "../../common/shuffle.h"
#include "../components.h"
#include "../input_fingerprint.h"
#include "../refuse.h"
#include "../run_shuffle.h"
#include "../table/encoding.h"
#include "../whole_batches.h"
#include "array.h"
#include "conversion.h"

namespace data {
namespace {

using trainer::Batch;
using trainer::Random;

struct ArrayOptions : Conversion {
  std::string name = "input";
  fs::path file;
  std::string key;
  std::vector<int64_t> shape;

  static void describe(trainer::Args<ArrayOptions>& args) {
    args.field("name", &ArrayOptions::name,
               R"(The name of the batch's tensor, such as "input" or "target".)")
        .required();
    args.field("file", &ArrayOptions::file, "An npy, npz, safetensors or HDF5 file.")
        .required()
        .existing();
    args.field("key", &ArrayOptions::key,
               "The array's name in a file of several, such as \"train/x\". By default it is the "
               "tensor's name, or the only array.");
    args.field("shape", &ArrayOptions::shape,
               "The shape that each sample gets, such as [1, 64, 64] for an image that is stored "
               "without its channel. By default it is the file's.")
        .min(1)
        .max(1e12);
    Conversion::describe(args);
  }
};

struct ArraysOptions {
  std::vector<ArrayOptions> arrays;
  std::optional<int64_t> limit = {};

  static void describe(trainer::Args<ArraysOptions>& args) {
    args.field("arrays", &ArraysOptions::arrays,
               "The arrays, which all have the samples as their first dimension.")
        .required();
    args.field("limit", &ArraysOptions::limit, "Use only this many samples, from the first on.")
        .min(1);
  }
};

bool has_array_extension(const fs::path& file) {
  constexpr std::array kExtensions = {".npy",  ".npz", ".safetensors", ".h5",
                                      ".hdf5", ".hdf", ".he5",         ".nc"};
  return std::ranges::count(kExtensions, common::lower_extension(file.native())) > 0;
}

class Arrays : public common::BatchedDataset,
               public trainer::HasClasses,
               public trainer::HasFingerprint,
               public trainer::ServesColumns,
               public trainer::ShufflesItself,
               public trainer::Preprocesses {
 public:
  explicit Arrays(const ArraysOptions& options, bool predicts = false)
      : limit_(predicts ? INT64_MAX : options.limit.value_or(INT64_MAX)) {
    TORCH_CHECK(!options.arrays.empty(), "args.arrays is empty");
    for (const ArrayOptions& own : options.arrays) {
      TORCH_CHECK(find(own.name) == nullptr, "two arrays have the name ", in_quotes(own.name));
      Part& part = parts_.emplace_back(
          Part{.options = own,
               .place = own.file.string() + (own.key.empty() ? "" : " at " + in_quotes(own.key))});
      part.array = at_place(own.file, [&] {
        return open_array(own.file, {.key = own.key,
                                     .name = own.name,
                                     .may_differ = predicts,
                                     .has_siblings = predicts && options.arrays.size() > 1});
      });
      const int64_t count = parts_.front().array->size();
      if (part.array->size() != count) {
        refuse(parts_.front().place, " has ", count, " samples, and ", part.place, " has ",
               part.array->size(), "; the first dimension of every array must be the samples");
      }
      // A damaged end, or labels that do not fit their type, should show before the first step.
      part.read(part.has_one_value() && own.dtype == "int64" ? common::count_up(size())
                                                             : Indices{size() - 1});
    }
  }

  /// One file holds all inputs. The target is not needed.
  static std::unique_ptr<Dataset> open(ArraysOptions options, const fs::path& file) {
    if (!has_array_extension(file)) {
      return nullptr;
    }
    std::erase_if(options.arrays, [](const ArrayOptions& array) { return array.name == "target"; });
    for (ArrayOptions& array : options.arrays) {
      array.file = file;
    }
    return std::make_unique<Arrays>(options, /*predicts=*/true);
  }

  int64_t size() const override { return std::min(limit_, parts_.front().array->size()); }

  Batch get_batch(std::span<const int64_t> indices, std::span<Random> /*randoms*/) const override {
    Batch batch;
    for (const Part& part : parts_) {
      batch.set(part.options.name, part.read(indices));
    }
    return preprocess(batch);
  }

  at::Tensor column(std::string_view name) const override {
    const Part* part = find(name);
    return part == nullptr || !part->has_one_value()
               ? at::Tensor()
               : part->read(common::count_up(size())).flatten();
  }

  int64_t num_classes() const override {
    std::call_once(has_counted_, [&] {
      const Part* target = find("target");
      if (target != nullptr && target->has_one_value() &&
          target->read(std::array<int64_t, 1>{0}).scalar_type() == at::kLong) {
        classes_ = std::max<int64_t>(column("target").max().item<int64_t>(), -1) + 1;
      }
    });
    return classes_;
  }
  std::vector<std::string> class_names() const override { return {}; }

  std::string fingerprint() const override {
    constexpr int64_t kMostBytes = 4 << 20U;
    InputFingerprint result;
    for (const Part& part : parts_) {
      const Array& array = *part.array;
      const int64_t count =
          std::clamp<int64_t>(kMostBytes / array.row_bytes(), 1, array.runs() ? 4 : 1024);
      Indices rows;
      for (int64_t row = 0; row < size(); row += 1 + ((size() - 1) / count)) {
        rows.push_back(row);
      }
      const at::Tensor values = at_place(part.place, [&] { return array.read(rows); });
      result.add(part.options.name, values);
    }
    return result.text();
  }

  Indices shuffled(Random& random) const override {
    Array::Runs shared{.rows = INT64_MAX, .at_once = INT64_MAX};
    for (const Part& part : parts_) {
      const Array::Runs own = part.array->runs().value_or(shared);
      shared = {.rows = std::min(shared.rows, own.rows),
                .at_once = std::min(shared.at_once, own.at_once)};
    }
    if (shared.rows >= size()) {
      return {};
    }
    Indices sizes(static_cast<std::size_t>(size() / shared.rows), shared.rows);
    sizes.push_back(size() % shared.rows);
    return shuffle_runs(sizes, shared.at_once, shared.rows, random);
  }

  // Beside a training set that is a table, "input" holds that table's raw values.
  std::string fit(std::span<const int64_t> /*indices*/, const std::string& earlier) const override {
    return earlier;
  }
  void set_preprocessing(const std::string& fitted) override {
    if (!fitted.empty()) {
      encoder_.emplace(Encoding::parse(fitted));
      // A value such as a time would lose its last digits before its mean is subtracted.
      for (Part& part : parts_) {
        part.options.dtype = part.options.name == "input" ? "float64" : part.options.dtype;
      }
    }
  }
  Batch preprocess(Batch raw) const override { return encoder_ ? encoder_->encode(raw) : raw; }
  Batch restore(Batch batch) const override { return encoder_ ? encoder_->decode(batch) : batch; }

 private:
  struct Part {
    ArrayOptions options;
    std::string place;
    std::unique_ptr<Array> array = {};

    at::Tensor read(std::span<const int64_t> rows) const {
      return at_place(place, [&] { return shaped(options.convert(array->read(rows))); });
    }
    at::Tensor shaped(const at::Tensor& samples) const {
      if (options.shape.empty()) {
        return samples;
      }
      const c10::IntArrayRef stored = samples.sizes().slice(1);
      if (c10::multiply_integers(stored) != c10::multiply_integers(options.shape)) {
        refuse("its samples have the shape ", stored, ", which cannot become ",
               c10::IntArrayRef(options.shape));
      }
      return samples.reshape({samples.size(0), -1}).unflatten(1, options.shape);
    }
    bool has_one_value() const {
      return c10::multiply_integers(array->layout().shape) == array->size();
    }
  };

  const Part* find(std::string_view name) const {
    const auto found =
        std::ranges::find(parts_, name, [](const Part& part) { return part.options.name; });
    return found == parts_.end() ? nullptr : &*found;
  }

  int64_t limit_;
  std::vector<Part> parts_;
  std::optional<Encoder> encoder_;
  mutable std::once_flag has_counted_;
  mutable int64_t classes_ = 0;
};

}  // namespace

std::unique_ptr<trainer::Dataset> open_input_array(const fs::path& file) {
  return Arrays::open({.arrays = {ArrayOptions()}}, file);
}

void add_arrays(trainer::Registry& registry) {
  registry.add<Arrays, ArraysOptions>(
      "Arrays", "Arrays in npy, npz, safetensors or HDF5 files, of any size.");
}

}  // namespace data
