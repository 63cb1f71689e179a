#include "tools/trainer/export/examples.h"

#include <c10/util/ScopeExit.h>

namespace trainer::cli {

Examples::Examples(Session& session, NamedModel& model, std::vector<std::int64_t> free_dims)
    : preprocessor_(
          dynamic_cast<const Preprocesses*>(session.components().validation.value().dataset)),
      free_dims_(std::move(free_dims)) {
  model.on_forward = [&](const Batch& batch) {
    if (batch_.tensors().empty()) {
      batch_ = batch;
      for (const auto& [name, tensor] : batch.tensors()) {
        batch_.set(name, tensor.clone(at::MemoryFormat::Contiguous));
      }
    }
  };
  const auto leave = c10::make_scope_exit([&] { model.on_forward = nullptr; });
  session.evaluate(/*max_batches=*/1);
  if (batch_.tensors().empty()) {
    fail("validation never calls {}, so nothing shows what its inputs are", model.label().text);
  }
  if (preprocessor_ != nullptr) {
    batch_ = preprocessor_->restore(batch_);
  }
  lead_ = batch_.contains("input") ? batch_["input"] : batch_.tensors().front().second;
  if (lead_.dim() == 0 || lead_.numel() == 0) {
    fail("the first input of {} has no samples", model.label().text);
  }

  std::erase(free_dims_, 0);
  std::ranges::sort(free_dims_);
  free_dims_.erase(std::ranges::unique(free_dims_).begin(), free_dims_.end());
  // Each one doubles the number of traces, and the checks need several smaller sizes.
  constexpr std::size_t kMaxFreeDims = 3;
  constexpr std::int64_t kShortest = 6;
  if (free_dims_.size() > kMaxFreeDims) {
    fail("--free-dims takes at most {} dimensions", kMaxFreeDims);
  }
  for (const std::int64_t dimension : free_dims_) {
    if (dimension >= lead_.dim() || lead_.size(dimension) < kShortest) {
      fail(
          "--free-dims {}: the input has the shape {}, and a free dimension must have a size of at "
          "least {} in the data",
          dimension, lead_.sizes(), kShortest);
    }
  }
  free_dims_.insert(free_dims_.begin(), 0);
}

bool Examples::follows(const at::Tensor& tensor, std::int64_t dimension) const {
  return dimension < tensor.dim() && tensor.size(dimension) == lead_.size(dimension);
}

Sizes Examples::sizes() const {
  Sizes sizes;
  for (const std::int64_t dimension : free_dims_) {
    sizes.push_back(lead_.size(dimension));
  }
  return sizes;
}

Batch Examples::make(const Sizes& sizes, std::int64_t first) const {
  const std::int64_t count = lead_.size(0);
  Batch made;
  for (const auto& [name, whole] : batch_.tensors()) {
    at::Tensor tensor = whole;
    if (follows(whole, 0)) {
      // Past the batch's end, its samples come again, shifted so that they differ.
      std::vector<at::Tensor> rows;
      for (std::int64_t row = first; row < first + sizes.front(); ++row) {
        rows.push_back(whole.dim() > 1 ? whole[row % count].roll(row / count, -1)
                                       : whole[row % count]);
      }
      tensor = at::stack(rows);
    }
    for (std::size_t index = 1; index < sizes.size(); ++index) {
      if (follows(whole, free_dims_[index])) {
        tensor = tensor.index_select(free_dims_[index],
                                     at::arange(sizes[index]) % whole.size(free_dims_[index]));
      }
    }
    made.set(name, tensor.clone(at::MemoryFormat::Contiguous));
  }
  return made;
}

Batch Examples::preprocess(const Batch& raw) const {
  return preprocessor_ == nullptr ? raw : preprocessor_->preprocess(raw);
}

Json Examples::shape_of(const std::string& name) const {
  const at::Tensor tensor = batch_[name];
  Json shape = tensor.sizes().vec();
  for (const std::int64_t dimension : free_dims_) {
    if (follows(tensor, dimension)) {
      shape[static_cast<std::size_t>(dimension)] =
          dimension == 0 ? "batch" : fmt::format("dim{}", dimension);
    }
  }
  return shape;
}

}  // namespace trainer::cli
