#include "core/dist/ddp.h"

#include <torch/csrc/autograd/custom_function.h>

#include <torch/csrc/distributed/c10d/reducer.hpp>

namespace trainer::core {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// A node that reaches every parameter and gives none a gradient. With it as a second root, the
/// Reducer hears from unused parameters too, without find_unused_parameters' extra collective.
struct ReachAll : torch::autograd::Function<ReachAll> {
  static at::Tensor forward(AutogradContext* context, at::TensorList parameters) {
    context->saved_data["count"] = static_cast<std::int64_t>(parameters.size());
    return at::zeros({}, parameters.back().options());
  }
  static variable_list backward(AutogradContext* context, const variable_list& /*gradients*/) {
    return variable_list(static_cast<std::size_t>(context->saved_data["count"].toInt()));
  }
};

/// Keeps its first buckets. The Reducer would otherwise regroup them by the first step's timing,
/// and the order of additions would differ between a resumed run and an unbroken one.
class FixedReducer : public c10d::Reducer {
 public:
  /// `added` is what LibTorch's constructor takes beyond that of 2.10.
  template <class... Added>
  FixedReducer(const std::vector<at::Tensor>& parameters, std::vector<std::vector<size_t>> buckets,
               const Group& group, std::int64_t bucket_bytes, const Added&... added)
      : Reducer(parameters, std::move(buckets), group.process_group(),
                std::vector<bool>(parameters.size(), false), bucket_bytes,
                /*find_unused_parameters=*/false, /*gradient_as_bucket_view=*/true,
                /*param_names=*/{}, bucket_bytes, /*skip_all_reduce_unused_params=*/false,
                /*use_python_reducer=*/false, added...) {
    has_rebuilt_bucket_ = true;
  }
};

template <class Reducer = c10d::Reducer, class... Args>
std::unique_ptr<FixedReducer> make_reducer(const Args&... args) {
  if constexpr (requires { Reducer({}, {}, {}, {}, 0, false, false, {}, 0, false, false); }) {
    return std::make_unique<FixedReducer>(args...);
  } else {
    return std::make_unique<FixedReducer>(args...,
                                          /*bucket_bytes_cap_list=*/std::vector<std::int64_t>{});
  }
}

class SumHook : public c10d::CommHookInterface {
 public:
  using BeforeLast = std::function<void(const at::Tensor& bucket)>;
  SumHook(const Group& group, BeforeLast before_last)
      : group_(&group), before_last_(std::move(before_last)) {}

  c10::intrusive_ptr<c10::ivalue::Future> runHook(c10d::GradBucket& bucket) override {
    if (bucket.isLast()) {
      before_last_(bucket.getBuffer());
    }
    std::vector<at::Tensor> tensors = {bucket.getBuffer()};
    // Some backends wait right here. With others, the wait comes after the last bucket.
    group_->set_waiting(true);
    auto future = group_->process_group()->allreduce(tensors)->getFuture();
    group_->set_waiting(bucket.isLast());
    return future;
  }

  at::Tensor parseHookResult(const c10::IValue& result) override {
    return c10d::detail::parseCppCommHookResult(result);
  }

 private:
  const Group* group_;
  BeforeLast before_last_;
};

/// Last parameters first, as their gradients arrive, and `dummy` at the very end.
std::vector<std::vector<size_t>> assign_buckets(const std::vector<at::Tensor>& parameters,
                                                const at::Tensor& dummy, std::size_t bucket_bytes) {
  const std::vector<at::Tensor> reversed(parameters.rbegin(), parameters.rend());
  auto buckets = std::get<0>(c10d::compute_bucket_assignment_by_size(reversed, {bucket_bytes}));
  for (auto& bucket : buckets) {
    for (size_t& index : bucket) {
      index = parameters.size() - 1 - index;
    }
  }
  if (parameters[buckets.back().front()].scalar_type() != dummy.scalar_type()) {
    buckets.emplace_back();
  }
  buckets.back().push_back(parameters.size());
  return buckets;
}

}  // namespace

DdpSync::DdpSync(std::vector<at::Tensor> parameters, const Group& group, std::int64_t totals_size,
                 double bucket_cap_mb)
    : GradientSync(parameters),
      group_(&group),
      totals_size_(totals_size),
      dummy_(at::zeros({totals_size + std::ssize(parameters)},
                       parameters.front().options().dtype(at::kFloat))
                 .requires_grad_()),
      inputs_(std::move(parameters)) {
  const std::int64_t bucket_bytes = std::llround(bucket_cap_mb * 0x1p20) + 1;
  const auto buckets = assign_buckets(inputs_, dummy_, static_cast<std::size_t>(bucket_bytes));
  inputs_.push_back(dummy_);
  reducer_ = make_reducer(inputs_, buckets, group, bucket_bytes);
  reducer_->register_comm_hook(std::make_unique<SumHook>(
      group, [this](const at::Tensor& bucket) { fill_dummy_gradient(bucket); }));
}

void DdpSync::fill_dummy_gradient(const at::Tensor& bucket) {
  const at::Tensor slot = bucket.slice(0, bucket.numel() - dummy_.numel());
  slot.fill_(1);
  slot.slice(0, 0, totals_size_).copy_(totals_);
  used_all_parameters_ = true;
  for (std::int64_t index = 0; const at::Tensor& parameter : parameters()) {
    if (!parameter.grad().defined()) {
      slot[totals_size_ + index].zero_();
      used_all_parameters_ = false;
    }
    ++index;
  }
}

at::Tensor DdpSync::finish(const at::Tensor& loss, const at::Tensor& weight,
                           const at::Tensor& totals) {
  totals_ = totals;
  dummy_.mutable_grad().reset();
  reducer_->prepare_for_forward();
  reducer_->prepare_for_backward({});
  backward(loss, weight, inputs_, [&] { return ReachAll::apply(at::TensorList(inputs_)); });

  const at::Tensor sums = dummy_.grad();
  // Only a rank with an unused parameter has to wait for the device and look.
  if (!used_all_parameters_) {
    const at::Tensor users = sums.slice(0, totals_size_).cpu();
    for (std::size_t index = 0; index < parameters().size(); ++index) {
      if (users.const_data_ptr<float>()[index] == 0) {
        parameters()[index].mutable_grad().reset();
      }
    }
  }
  group_->set_waiting(false);
  return sums.slice(0, 0, totals_size_).clone();
}

}  // namespace trainer::core
