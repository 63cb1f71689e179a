#include <trainer/transform.h>

#include "../common/columns.h"
#include "../common/wrapper.h"
#include "components.h"

namespace data {
namespace {

struct TransformedOptions {
  trainer::Nested<trainer::Dataset> dataset;
  std::vector<trainer::Nested<trainer::Transform>> transforms;

  static void describe(trainer::Args<TransformedOptions>& args) {
    args.field("dataset", &TransformedOptions::dataset, "The dataset whose samples are changed.");
    args.field("transforms", &TransformedOptions::transforms,
               "The steps that are applied to each sample, in this order.")
        .required();
  }
};

class Transformed : public common::Wrapper,
                    public trainer::ServesColumns,
                    public trainer::ShufflesItself {
 public:
  /// `opened` is a file of --predict, which takes the place of the dataset.
  Transformed(const TransformedOptions& options, const trainer::Context& context,
              std::shared_ptr<Dataset> opened = nullptr)
      : Wrapper({opened ? opened.get() : &context.create(options.dataset)}),
        opened_(std::move(opened)) {
    for (const auto& transform : options.transforms) {
      transforms_.push_back(&context.create(transform));
    }
  }

  static std::unique_ptr<Dataset> open(const TransformedOptions& options,
                                       const std::filesystem::path& file,
                                       const trainer::Context& context) {
    const auto opened = context.open(options.dataset, file);
    return opened ? std::make_unique<Transformed>(options, context, opened) : nullptr;
  }

  int64_t size() const override { return parts().front()->size(); }

  Batch get(int64_t index, trainer::Random& random) const override {
    Batch sample = parts().front()->get(index, random);
    const bool is_skipped = sample.is_skipped();
    for (const trainer::Transform* transform : transforms_) {
      sample = opened_ ? transform->apply_without_augmentation(std::move(sample))
                       : transform->apply(std::move(sample), random);
    }
    if (is_skipped) {
      sample.mark_skipped();
    }
    return sample;
  }

  at::Tensor column(std::string_view name) const override {
    return common::served_column(*parts().front(), name);
  }

  std::vector<int64_t> shuffled(trainer::Random& random) const override {
    return common::own_order(*parts().front(), random);
  }

 private:
  std::shared_ptr<Dataset> opened_;
  std::vector<const trainer::Transform*> transforms_;
};

}  // namespace

void add_transformed(trainer::Registry& registry) {
  registry.add<Transformed, TransformedOptions>(
      "Transformed", "A dataset with steps applied to each sample, such as augmentations.");
}

}  // namespace data
