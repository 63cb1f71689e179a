#include "components.h"
#include "grouped_optimizer.h"

namespace standard {
namespace {

struct MuonOptions : RateOptions {
  double momentum = 0.95;
  bool nesterov = true;
  int64_t ns_steps = 5;
  std::string adjust_lr = "original";
  std::vector<std::string> adamw;
  double beta1 = 0.9;
  double beta2 = 0.999;

  MuonOptions() { weight_decay = 0.1; }

  static void describe(trainer::Args<MuonOptions>& args) {
    using O = MuonOptions;
    args.field("momentum", &O::momentum, "The decay rate of a matrix's mean gradient.")
        .min(0)
        .below(1);
    args.field("nesterov", &O::nesterov, "Use Nesterov momentum.");
    args.field("ns_steps", &O::ns_steps,
               "The number of Newton-Schulz iterations that make an update orthogonal.")
        .min(1)
        .max(99);
    args.field("adjust_lr", &O::adjust_lr,
               "How a matrix's shape changes its learning rate. With match_rms_adamw, a rate that "
               "suits AdamW suits Muon too.")
        .choices({"original", "match_rms_adamw"});
    args.field("adamw", &O::adamw,
               "Patterns of the matrices that AdamW updates instead, such as embeddings and the "
               "output layer. It always updates vectors, such as biases.");
    args.field("beta1", &O::beta1, "AdamW's decay rate of the gradient's running mean.")
        .min(0)
        .below(1);
    args.field("beta2", &O::beta2, "AdamW's decay rate of the squared gradient's running mean.")
        .min(0)
        .below(1);
    RateOptions::describe(args);
  }
};

/// Moves the singular values close to 1, with the polynomial and the bf16 of torch.optim.Muon.
at::Tensor orthogonalized(const at::Tensor& matrix, int64_t steps) {
  const bool is_tall = matrix.size(0) > matrix.size(1);
  at::Tensor wide = is_tall ? matrix.to(at::kBFloat16).t() : matrix.to(at::kBFloat16);
  wide = wide / wide.norm().clamp_min(1e-7);
  for (int64_t step = 0; step < steps; ++step) {
    const at::Tensor gram = wide.mm(wide.t());
    wide = at::addmm(wide, at::addmm(gram, gram, gram, -4.775, 2.0315), wide, 3.4445);
  }
  return is_tall ? wide.t() : wide;
}

class Muon : public GroupedOptimizer {
 public:
  Muon(const MuonOptions& options, const trainer::Context& context)
      : GroupedOptimizer(options, context,
                         KindsOf([&](const std::string& name, const at::Tensor& parameter) {
                           return parameter.dim() < 2 || parameter.is_complex() ||
                                          matches_any(name, options.adamw)
                                      ? Kinds{"exp_avg", "exp_avg_sq", kStep}
                                      : Kinds{kBuffer};
                         })),
        options_(options) {
    const trainer::NamedTensors parameters = context.parameters();
    for (const std::string& pattern : options.adamw) {
      TORCH_CHECK(
          std::ranges::any_of(
              parameters, [&](const auto& entry) { return matches_any(entry.first, {pattern}); }),
          "adamw matches no parameter with \"", pattern, "\"; the names are like \"",
          parameters.front().first, "\", and * stands for any text");
    }
  }

  bool is_elementwise() const override { return false; }

 private:
  static constexpr const char* kBuffer = "momentum_buffer";

  void update(Work& work) override {
    run_unfused(work, [this](Work& plain) { update_plainly(plain); });
  }

  void update_plainly(Work& work) const {
    if (!work.state.contains(kBuffer)) {
      at::_foreach_add_(work.state[kStep], 1);
      at::_fused_adamw_(work.parameters, work.gradients, work.state["exp_avg"],
                        work.state["exp_avg_sq"], {}, work.state[kStep], work.lr, options_.beta1,
                        options_.beta2, work.weight_decay, /*eps=*/1e-8, /*amsgrad=*/false,
                        /*maximize=*/false);
      return;
    }
    for (std::size_t index = 0; const at::Tensor& parameter : work.parameters) {
      const at::Tensor& gradient = work.gradients[index];
      const at::Tensor& mean = work.state[kBuffer][index++].lerp_(gradient, 1 - options_.momentum);
      // A convolution's kernel is a matrix with a row for each output channel.
      const at::Tensor matrix =
          (options_.nesterov ? gradient.lerp(mean, options_.momentum) : mean).flatten(1);
      const auto rows = static_cast<double>(matrix.size(0));
      const auto columns = static_cast<double>(matrix.size(1));
      const double factor = options_.adjust_lr == "original"
                                ? std::sqrt(std::max(1.0, rows / columns))
                                : 0.2 * std::sqrt(std::max(rows, columns));
      parameter.mul_(1 - (work.lr * work.weight_decay))
          .add_(orthogonalized(matrix, options_.ns_steps).reshape(parameter.sizes()),
                -work.lr * factor);
    }
  }

  MuonOptions options_;
};

}  // namespace

void add_muon(trainer::Registry& registry) {
  registry.add<Muon, MuonOptions>(
      "Muon", "Orthogonalized momentum for matrices, and AdamW for all other parameters.");
}

}  // namespace standard
