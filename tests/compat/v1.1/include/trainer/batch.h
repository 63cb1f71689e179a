#pragma once

#include <ATen/core/Tensor.h>
#include <trainer/version.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainer {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

namespace detail {
/// Room to grow in a class that plugins copy and destroy with code of their own.
using Spare = std::shared_ptr<const void>;
}  // namespace detail

/// Named tensors, and named lists of text such as file names: one sample, a batch of them, or a
/// model's result. The bundled components use the names "input", "target" and "output".
class TRAINER_API Batch {
 public:
  using Texts = std::vector<std::pair<std::string, std::vector<std::string>>>;

  Batch() = default;
  Batch(std::initializer_list<NamedTensors::value_type> tensors) : tensors_(tensors) {}

  /// Throws, listing the names that there are, if `name` is not among them.
  at::Tensor operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  void set(std::string_view name, at::Tensor tensor);

  /// One string for each sample. Throws if there is no such text. The reference, like those of
  /// `tensors` and `texts`, lasts until the batch is changed or gone.
  const std::vector<std::string>& text(std::string_view name) const;
  bool contains_text(std::string_view name) const;
  void set_text(std::string_view name, std::vector<std::string> values);

  /// For a dataset's `get`: the sample that was asked for cannot be read, and this one only stands
  /// in for it. The host counts it, stops a run that skips too many, and leaves it out of
  /// validation. In training it stays in its batch, so give it a target that the loss ignores.
  void mark_skipped();
  bool is_skipped() const;

  const NamedTensors& tensors() const { return tensors_; }
  const Texts& texts() const { return texts_; }

 private:
  NamedTensors tensors_;
  Texts texts_;
  detail::Spare spare_;
};

}  // namespace trainer
