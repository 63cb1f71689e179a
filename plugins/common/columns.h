#pragma once

// One number of every sample of a dataset, for samplers and splits.

#include <torch/torch.h>
#include <trainer/plugin.h>

#include <functional>
#include <map>

#include "ignored_class.h"

namespace common {

/// The dataset's ServesColumns::column, or an undefined tensor.
inline at::Tensor served_column(const trainer::Dataset& dataset, std::string_view name) {
  const auto* server = dynamic_cast<const trainer::ServesColumns*>(&dataset);
  return server == nullptr ? at::Tensor() : server->column(name);
}

/// The tensor `name` of each sample, as doubles. `measure` serves for one that is not one number.
/// A sample that cannot be read gives `unreadable`.
inline at::Tensor column_of(const trainer::Dataset& dataset, const std::string& name,
                            double unreadable,
                            const std::function<double(const at::Tensor&)>& measure = {}) {
  if (const at::Tensor served = served_column(dataset, name); served.defined()) {
    TORCH_CHECK(served.sizes() == c10::IntArrayRef{dataset.size()}, "the dataset's column \"", name,
                "\" has the shape ", served.sizes(), ", for ", dataset.size(), " samples");
    return served.to(at::kDouble).contiguous();
  }
  const at::Tensor values = at::empty({dataset.size()}, at::kDouble);
  auto* value = values.data_ptr<double>();
  at::parallel_for(0, dataset.size(), 1, [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      trainer::Random random{static_cast<uint64_t>(index)};
      const trainer::Batch sample = dataset.get(index, random);
      const at::Tensor tensor = sample[name];
      if (sample.is_skipped()) {
        value[index] = unreadable;
      } else if (tensor.dim() > 0 && measure) {
        value[index] = measure(tensor);
      } else {
        TORCH_CHECK(tensor.numel() == 1, "it needs one number for each sample, and \"", name,
                    "\" has the shape ", tensor.sizes());
        value[index] = tensor.item<double>();
      }
    }
  });
  return values;
}

/// The indices of each class's samples, by its number. Those that cannot be read are in class -100.
inline std::map<int64_t, std::vector<int64_t>> samples_by_class(const trainer::Dataset& dataset,
                                                                const std::string& name) {
  const at::Tensor labels = column_of(dataset, name, /*unreadable=*/kIgnoredClass);
  const auto* label = labels.const_data_ptr<double>();
  std::map<int64_t, std::vector<int64_t>> classes;
  for (int64_t index = 0; index < labels.numel(); ++index) {
    TORCH_CHECK(label[index] == std::round(label[index]) && std::abs(label[index]) < 1e15,
                "it needs classes, and \"", name, "\" is ", label[index], " in sample ", index);
    classes[std::llround(label[index])].push_back(index);
  }
  return classes;
}

}  // namespace common
