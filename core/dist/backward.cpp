#include "core/dist/backward.h"

#include <torch/autograd.h>
#include <torch/csrc/autograd/autograd.h>

#include <torch/csrc/distributed/c10d/reducer.hpp>

#include "core/base/status.h"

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
      : group_(group.process_group()), before_last_(std::move(before_last)) {}

  c10::intrusive_ptr<c10::ivalue::Future> runHook(c10d::GradBucket& bucket) override {
    if (bucket.isLast()) {
      before_last_(bucket.getBuffer());
      own_status().waiting = true;
    }
    std::vector<at::Tensor> tensors = {bucket.getBuffer()};
    return group_->allreduce(tensors)->getFuture();
  }

  at::Tensor parseHookResult(const c10::IValue& result) override {
    return c10d::detail::parseCppCommHookResult(result);
  }

 private:
  c10::intrusive_ptr<c10d::ProcessGroup> group_;
  BeforeLast before_last_;
};

/// Last parameters first, as their gradients arrive, and `carrier` at the very end.
std::vector<std::vector<size_t>> assign_buckets(const std::vector<at::Tensor>& parameters,
                                                const at::Tensor& carrier,
                                                std::size_t bucket_bytes) {
  const std::vector<at::Tensor> reversed(parameters.rbegin(), parameters.rend());
  auto buckets = std::get<0>(c10d::compute_bucket_assignment_by_size(reversed, {bucket_bytes}));
  for (auto& bucket : buckets) {
    for (size_t& index : bucket) {
      index = parameters.size() - 1 - index;
    }
  }
  if (parameters[buckets.back().front()].scalar_type() != carrier.scalar_type()) {
    buckets.emplace_back();
  }
  buckets.back().push_back(parameters.size());
  return buckets;
}

}  // namespace

/// The Reducer, and a "carrier": a false parameter whose gradient holds the totals and, for each
/// real one, whether this rank used it. They ride in the last bucket at no extra collective.
class Backward::Reduction {
 public:
  Reduction(const std::vector<at::Tensor>& parameters, const Group& group, std::int64_t totals_size,
            std::int64_t bucket_bytes)
      : parameters_(parameters),
        totals_size_(totals_size),
        carrier_(at::zeros({totals_size + std::ssize(parameters)},
                           parameters.front().options().dtype(at::kFloat))
                     .requires_grad_()),
        inputs_(parameters) {
    inputs_.push_back(carrier_);
    reducer_ = make_reducer(
        inputs_, assign_buckets(parameters, carrier_, static_cast<std::size_t>(bucket_bytes)),
        group, bucket_bytes);
    reducer_->register_comm_hook(
        std::make_unique<SumHook>(group, [this](const at::Tensor& bucket) { load(bucket); }));
  }

  const std::vector<at::Tensor>& inputs() const { return inputs_; }

  void prepare(const at::Tensor& totals) {
    totals_ = totals;
    carrier_.mutable_grad().reset();
    reducer_->prepare_for_forward();
    reducer_->prepare_for_backward({});
  }

  at::Tensor collect() {
    const at::Tensor sums = carrier_.grad();
    // Only a rank with an unused parameter has to wait for the device and look.
    if (!used_all_) {
      const at::Tensor users = sums.slice(0, totals_size_).cpu();
      for (std::size_t index = 0; index < parameters_.size(); ++index) {
        if (users.const_data_ptr<float>()[index] == 0) {
          parameters_[index].mutable_grad().reset();
        }
      }
    }
    own_status().waiting = false;
    return sums.slice(0, 0, totals_size_).clone();
  }

 private:
  void load(const at::Tensor& bucket) {
    const at::Tensor slot = bucket.slice(0, bucket.numel() - carrier_.numel());
    slot.fill_(1);
    slot.slice(0, 0, totals_size_).copy_(totals_);
    used_all_ = true;
    for (std::int64_t index = 0; const at::Tensor& parameter : parameters_) {
      if (!parameter.grad().defined()) {
        slot[totals_size_ + index].zero_();
        used_all_ = false;
      }
      ++index;
    }
  }

  std::vector<at::Tensor> parameters_;
  std::int64_t totals_size_;
  at::Tensor carrier_;
  std::vector<at::Tensor> inputs_;
  // A shared_ptr destroys it as a FixedReducer, although the base's destructor is not virtual.
  std::shared_ptr<c10d::Reducer> reducer_;
  at::Tensor totals_;
  bool used_all_ = true;
};

Backward::Backward(std::vector<at::Tensor> parameters, const Group& group, std::int64_t totals_size,
                   double bucket_cap_mb)
    : parameters_(std::move(parameters)) {
  if (group.size() > 1) {
    reduction_ = std::make_unique<Reduction>(parameters_, group, totals_size,
                                             std::llround(bucket_cap_mb * 0x1p20) + 1);
  }
}

Backward::~Backward() = default;

void Backward::begin() {
  for (const at::Tensor& parameter : parameters_) {
    parameter.mutable_grad().reset();
  }
}

void Backward::run(const at::Tensor& loss, const at::Tensor& weight, bool reduce) {
  // A parameter that a callback froze is simply unused, but autograd refuses it as an input.
  std::vector<at::Tensor> frozen;
  for (const at::Tensor& parameter : parameters_) {
    if (!parameter.requires_grad()) {
      frozen.push_back(parameter.requires_grad_(true));
    }
  }
  variable_list roots;
  variable_list weights;
  if (loss.defined() && loss.requires_grad()) {
    roots.push_back(loss);
    weights.push_back(weight.to(loss.scalar_type()));
  }
  if (reduce) {
    roots.push_back(ReachAll::apply(at::TensorList(reduction_->inputs())));
    weights.push_back(at::zeros_like(roots.back()));
  }
  if (!roots.empty()) {
    torch::autograd::backward(roots, weights, /*retain_graph=*/false, /*create_graph=*/false,
                              reduce ? reduction_->inputs() : parameters_);
  }
  for (const at::Tensor& parameter : frozen) {
    parameter.requires_grad_(false);
  }
}

void Backward::accumulate(const at::Tensor& loss, const at::Tensor& weight) {
  run(loss, weight, false);
}

at::Tensor Backward::finish(const at::Tensor& loss, const at::Tensor& weight,
                            const at::Tensor& totals) {
  if (!reduction_) {
    accumulate(loss, weight);
    return totals;
  }
  reduction_->prepare(totals);
  run(loss, weight, true);
  return reduction_->collect();
}

}  // namespace trainer::core
