#pragma once

// A record of the operators of a forward pass, from which its activations can be computed again.
//
// It lies below autograd, and follows memory instead of tensors. So views need no record, a write
// in place is just a new Version, and autograd's graph is the same as without a tape.

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>
#include <memory>
#include <vector>

namespace trainer::fine_tuning {

/// What one storage holds between two writes.
struct Version {
  /// The number of the Segment whose call makes it. It is -1 for one from elsewhere.
  int segment = -1;
  std::size_t bytes = 0;
  /// Set if it is not to be computed again: a weight, an input, or what a later segment reads.
  c10::Storage kept = {};
  /// How many of autograd's saved tensors still want it, and its memory once it is recomputed.
  int wanted = 0;
  c10::Storage recomputed = {};
};

/// A tensor without its memory.
struct TensorRef {
  TensorRef(const at::Tensor& tensor, std::shared_ptr<Version> version);
  at::Tensor on(const c10::Storage& storage) const;

  /// It is null for a tensor that its call overwrites without reading it.
  std::shared_ptr<Version> version;
  at::TensorOptions options;
  at::DimVector sizes;
  at::DimVector strides;
  std::int64_t offset;
};

/// Whether its storage, sizes and strides say all about a tensor.
bool is_plain(const at::Tensor& tensor);
c10::Storage copy_of(const c10::Storage& storage);

/// The tensors of these values, those in lists included, with the index of the value that has each.
std::vector<std::pair<std::size_t, at::Tensor>> tensors_in(c10::ArrayRef<c10::IValue> values);

struct Call {
  c10::OperatorHandle op;
  c10::DispatchKeySet keys;
  c10::impl::LocalDispatchKeySet thread_keys = c10::impl::tls_local_dispatch_key_set();
  /// Some kernels give a workspace only in this mode.
  bool grad_mode = at::GradMode::is_enabled();
  /// With undefined tensors in place of those in `inputs`.
  std::vector<c10::IValue> arguments = {};
  /// These three are by a tensor's place in `tensors_in` of the arguments, or of the results.
  std::map<std::size_t, TensorRef> inputs = {};
  std::map<std::size_t, std::shared_ptr<Version>> written = {};
  std::map<std::size_t, std::shared_ptr<Version>> results = {};
  /// The states before a call that draws random numbers.
  std::vector<std::pair<at::Generator, at::Tensor>> generators = {};

  /// Sets `arguments`. Call it once `inputs` is filled.
  void keep_arguments(c10::ArrayRef<c10::IValue> values);
};

/// Calls that are repeated together. They read only each other's results, and what is kept.
struct Segment {
  std::vector<Call> calls;

  /// Fills `recomputed` of each Version that is wanted, with only the calls that this takes.
  void replay() const;
};

}  // namespace trainer::fine_tuning
