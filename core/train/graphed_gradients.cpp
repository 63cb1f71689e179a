#include "core/train/graphed_gradients.h"

namespace trainer::core {
namespace {

std::vector<MicroBatch> with_tensors(std::span<const MicroBatch> micro_batches,
                                     const std::vector<at::Tensor>& tensors) {
  std::vector<MicroBatch> copies(micro_batches.begin(), micro_batches.end());
  auto next = tensors.begin();
  for (MicroBatch& part : copies) {
    for (const auto& entry : part.batch.tensors()) {
      part.batch.set(entry.first, *next++);
    }
  }
  return copies;
}

/// The losses are read a step later, when a replay has already overwritten the captured ones.
void clone_losses(std::vector<LossValue>& losses) {
  for (LossValue& loss : losses) {
    loss.mean = loss.mean.clone();
    loss.weight = loss.weight.clone();
    for (auto& term : loss.terms) {
      term.second = term.second.clone();
    }
  }
}

}  // namespace

std::unique_ptr<GraphedGradients> GraphedGradients::make(const RankContext& rank,
                                                         const std::string& label,
                                                         std::vector<at::Tensor> parameters) {
  if (!rank.settings().meta.cuda_graphs) {
    return nullptr;
  }
  const auto without = [&](const char* reason) {
    rank.log.warn_once(fmt::format("meta.cuda_graphs has no effect, because {}", reason));
    return nullptr;
  };
  if (rank.runtime.device.is_cpu()) {
    return without("this run is not on a GPU");
  }
  if (rank.group.process_group()) {
    return without("the communication between ranks cannot be captured");
  }
  const std::string start = fmt::format("meta.cuda_graphs: the step of {} ", label);
  auto graph = device_plugin().make_step_graph(
      {.info = [&rank, start](const std::string& text) { rank.log.info(start + text); },
       .warn = [&rank, start](const std::string& text) { rank.log.warn(start + text); }});
  if (!graph) {
    return without("this trainer was built without CUDA's headers");
  }
  return std::make_unique<GraphedGradients>(std::move(graph), std::move(parameters));
}

Gradients GraphedGradients::run(std::span<const MicroBatch> micro_batches, const Closure& closure,
                                const Compute& compute) {
  std::vector<at::Tensor> inputs;
  std::string variant = closure.target_type().name();
  for (const MicroBatch& part : micro_batches) {
    variant += fmt::format(" {}", part.rows);
    for (const auto& [name, tensor] : part.batch.tensors()) {
      variant += name;
      inputs.push_back(tensor);
    }
  }
  for (const at::Tensor& parameter : parameters_) {
    variant += parameter.requires_grad() ? '+' : '-';
  }
  const Closure traced = [&](const Batch& batch) {
    LossValue loss;
    graph_->trace([&] { loss = closure(batch); });
    return loss;
  };

  Gradients result;
  const bool replayed =
      graph_->run(inputs, variant, [&](const std::vector<at::Tensor>& tensors, bool captures) {
        Gradients computed = compute(with_tensors(micro_batches, tensors), traced);
        // This also frees the closure's own tensors, so the trace sees only those a plugin keeps.
        clone_losses(computed.losses);
        (captures ? captured_ : result) = std::move(computed);
      });
  if (replayed) {
    result = captured_;
    clone_losses(result.losses);
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      parameters_[index].mutable_grad() = result.by_parameter[index];
    }
  }
  return result;
}

}  // namespace trainer::core
