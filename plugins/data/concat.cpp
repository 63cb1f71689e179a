#include <map>

#include "../common/columns.h"
#include "../common/shuffle.h"
#include "../common/wrapper.h"
#include "components.h"
#include "run_shuffle.h"
#include "whole_batches.h"

namespace data {
namespace {

struct ConcatOptions {
  std::vector<trainer::Nested<trainer::Dataset>> datasets;

  static void describe(trainer::Args<ConcatOptions>& args) {
    args.field("datasets", &ConcatOptions::datasets, "The datasets, whose samples must be alike.")
        .required();
  }
};

std::vector<trainer::Dataset*> create_all(const ConcatOptions& options,
                                          const trainer::Context& context) {
  TORCH_CHECK(!options.datasets.empty(), "args.datasets is empty");
  std::vector<trainer::Dataset*> parts(options.datasets.size());
  std::ranges::transform(options.datasets, parts.begin(),
                         [&](const auto& dataset) { return &context.create(dataset); });
  return parts;
}

/// The names, types and dimensions of a sample's tensors. Sizes may differ where they are padded.
std::string layout_of(const trainer::Dataset& dataset, bool with_sizes) {
  trainer::Random random{0};
  const trainer::Batch sample = dataset.get(0, random);
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : sample.tensors()) {
    parts.push_back(c10::str(
        name, " ", tensor.scalar_type(),
        with_sizes ? c10::str(tensor.sizes()) : c10::str(" of ", tensor.dim(), " dimensions")));
  }
  std::ranges::sort(parts);
  return c10::Join(", ", parts);
}

class Concat : public common::Wrapper,
               public trainer::ServesBatches,
               public trainer::ServesColumns,
               public trainer::ShufflesItself {
 public:
  Concat(const ConcatOptions& options, const trainer::Context& context)
      : Wrapper(create_all(options, context)) {
    for (const Dataset* part : parts()) {
      TORCH_CHECK(part->size() > 0, "datasets[", starts_.size() - 1, "] has no samples");
      starts_.push_back(starts_.back() + part->size());
    }
  }

  static std::shared_ptr<Dataset> open(const ConcatOptions& options,
                                       const std::filesystem::path& file,
                                       const trainer::Context& context) {
    for (const auto& dataset : options.datasets) {
      if (auto opened = context.open(dataset, file)) {
        return opened;
      }
    }
    return nullptr;
  }

  int64_t size() const override { return starts_.back(); }

  Batch get(int64_t index, trainer::Random& random) const override {
    const std::size_t part = part_of(index);
    return parts()[part]->get(index - starts_[part], random);
  }

  Batch get_batch(std::span<const int64_t> indices,
                  std::span<trainer::Random> randoms) const override {
    if (!stacks_) {
      return {};
    }
    std::map<std::size_t, Share> shares;
    for (std::size_t place = 0; place < indices.size(); ++place) {
      const std::size_t part = part_of(indices[place]);
      Share& share = shares[part];
      share.indices.push_back(indices[place] - starts_[part]);
      share.randoms.push_back(randoms[place]);
      share.places.push_back(static_cast<int64_t>(place));
    }
    Batch joined;
    for (auto& [part, share] : shares) {
      const Batch batch = batch_of(*parts()[part], share.indices, share.randoms);
      if (batch.tensors().empty() || !batch.texts().empty()) {
        return {};
      }
      const at::Tensor places = as_tensor(share.places);
      for (const auto& [name, tensor] : batch.tensors()) {
        if (!joined.contains(name)) {
          std::vector<int64_t> sizes = tensor.sizes().vec();
          sizes.front() = std::ssize(indices);
          joined.set(name, tensor.new_empty(sizes));
        }
        joined[name].index_copy_(0, places, tensor);
      }
    }
    return joined;
  }

  at::Tensor column(std::string_view name) const override {
    std::vector<at::Tensor> columns;
    for (const Dataset* part : parts()) {
      if (!columns.emplace_back(common::served_column(*part, name)).defined()) {
        return {};
      }
    }
    return at::cat(columns);
  }

  Indices shuffled(trainer::Random& random) const override {
    std::vector<Indices> orders;
    for (const Dataset* part : parts()) {
      orders.push_back(common::own_order(*part, random));
    }
    if (std::ranges::all_of(orders, &Indices::empty)) {
      return {};
    }
    for (std::size_t part = 0; Indices& order : orders) {
      if (order.empty()) {
        order = common::count_up(parts()[part]->size());
        common::shuffle(order, random);
      }
      for (int64_t& index : order) {
        index += starts_[part];
      }
      ++part;
    }
    return interleave(orders, random);
  }

  std::string fit(std::span<const int64_t> indices, const std::string& earlier) const override {
    std::vector<Indices> shares(parts().size());
    for (const int64_t index : indices) {
      const std::size_t part = part_of(index);
      shares[part].push_back(index - starts_[part]);
    }
    std::string fitted = earlier;
    for (std::size_t part = 0; part < parts().size(); ++part) {
      if (const auto* preprocessor = dynamic_cast<const Preprocesses*>(parts()[part])) {
        fitted = preprocessor->fit(shares[part], fitted);
      }
    }
    return fitted;
  }

  /// From here on, the datasets can give samples.
  void set_preprocessing(const std::string& fitted) override {
    Wrapper::set_preprocessing(fitted);
    stacks_ = !pads();
    const std::string first = layout_of(*parts().front(), stacks_);
    for (std::size_t part = 1; part < parts().size(); ++part) {
      const std::string other = layout_of(*parts()[part], stacks_);
      TORCH_CHECK(other == first, "a sample of datasets[0] has ", first, ", and one of datasets[",
                  part, "] has ", other);
    }
  }

 private:
  /// The samples of a batch that are in one dataset.
  struct Share {
    Indices indices;
    std::vector<trainer::Random> randoms;
    /// Where they are in the batch.
    Indices places;
  };

  std::size_t part_of(int64_t index) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin() - 1);
  }

  /// Whether a dataset joins samples in a way of its own.
  bool pads() const {
    trainer::Random random{0};
    return !collate(std::array{get(0, random)}).tensors().empty();
  }

  Indices starts_ = {0};
  /// Whether all samples are known to have the same sizes.
  bool stacks_ = false;
};

}  // namespace

void add_concat(trainer::Registry& registry) {
  registry.add<Concat, ConcatOptions>("Concat", "Several datasets, one after the other.");
}

}  // namespace data
