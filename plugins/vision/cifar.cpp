#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>

#include "../common/fingerprint.h"
#include "components.h"
#include "transform.h"

namespace vision {
namespace {

constexpr int64_t kCifarSide = 32;
constexpr int64_t kRecordBytes = 1 + (3 * kCifarSide * kCifarSide);

struct CifarOptions : Transform {
  CifarOptions() { size = kCifarSide; }

  std::vector<fs::path> files;
  std::optional<int64_t> limit;

  static void describe(trainer::Args<CifarOptions>& args) {
    args.field("files", &CifarOptions::files,
               "Files of CIFAR-10's binary version, such as data_batch_1.bin.")
        .required()
        .existing();
    args.field("limit", &CifarOptions::limit, "Use only this many images, from the first on.")
        .min(1);
    Transform::describe(args);
  }
};

/// Each record is a label and three planes of colour.
torch::Tensor read_records(const fs::path& file) {
  const auto size = static_cast<int64_t>(fs::file_size(file));
  const torch::Tensor bytes = torch::empty({size}, torch::kByte);
  TORCH_CHECK(
      std::ifstream(file, std::ios::binary).read(static_cast<char*>(bytes.data_ptr()), size),
      "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
  TORCH_CHECK(size > 0 && size % kRecordBytes == 0 &&
                  bytes.view({-1, kRecordBytes}).select(1, 0).max().item<int>() < 10,
              file.string(),
              " is not a whole file of CIFAR-10's binary version, whose records have ",
              kRecordBytes, " bytes", common::real_type_of(file));
  return bytes.view({-1, kRecordBytes});
}

class Cifar10 : public trainer::Dataset,
                public trainer::HasClasses,
                public trainer::HasFingerprint,
                public trainer::ServesColumns {
 public:
  explicit Cifar10(CifarOptions options) : options_(std::move(options)) {
    options_.check();
    std::vector<torch::Tensor> parts = {torch::empty({0, kRecordBytes}, torch::kByte)};
    std::ranges::transform(options_.files, std::back_inserter(parts), read_records);
    records_ = torch::cat(parts).slice(0, 0, options_.limit);
  }

  int64_t size() const override { return records_.size(0); }
  int64_t num_classes() const override { return records_.select(1, 0).max().item<int64_t>() + 1; }
  std::vector<std::string> class_names() const override { return {}; }
  at::Tensor column(std::string_view name) const override {
    return name == "target" ? records_.select(1, 0) : at::Tensor();
  }
  std::string fingerprint() const override {
    return common::Fingerprint().add(records_.const_data_ptr(), records_.nbytes()).text();
  }

  trainer::Batch get(int64_t index, trainer::Random& random) const override {
    const torch::Tensor record = records_[index];
    return {
        {"input",
         options_.apply({.pixels = record.slice(0, 1).view({3, kCifarSide, kCifarSide})}, random)},
        {"target", record[0].to(torch::kLong)}};
  }

 private:
  CifarOptions options_;
  torch::Tensor records_;
};

}  // namespace

void add_cifar(trainer::Registry& registry) {
  registry.add<Cifar10, CifarOptions>("Cifar10", "CIFAR-10's binary files, held in memory.");
}

}  // namespace vision
