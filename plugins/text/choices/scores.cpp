#include "scores.h"

#include <torch/torch.h>

#include "../components.h"

namespace text {
namespace {

/// The sum of each row's log-probabilities, on the CPU. A few rows at a time keep the logits small.
at::Tensor likelihoods_of(const trainer::Batch& batch, const trainer::ModelRef& model) {
  constexpr int64_t kTokensAtATime = 1024;
  const at::Tensor targets = batch[kChoiceTarget];
  const int64_t rows = std::max<int64_t>(1, kTokensAtATime / targets.size(1));
  std::vector<at::Tensor> sums;
  for (int64_t first = 0; first < targets.size(0); first += rows) {
    const at::Tensor some = targets.slice(0, first, first + rows);
    const int64_t length = (some != kIgnored).any(0).nonzero().max().item<int64_t>() + 1;
    const at::Tensor target = some.slice(1, 0, length);
    const at::Tensor counted = target != kIgnored;
    const at::Tensor input = batch[kChoiceInput].slice(0, first, first + rows).slice(1, 0, length);
    const at::Tensor logits = model({{"input", input.contiguous()}})["output"].index({counted});
    const at::Tensor losses = at::cross_entropy_loss(logits.to(at::kFloat), target.index({counted}),
                                                     {}, at::Reduction::None);
    sums.push_back(at::zeros(target.sizes(), losses.options())
                       .masked_scatter(counted, losses)
                       .cpu()
                       .sum(1, false, at::kDouble));
  }
  return -at::cat(sums);
}

}  // namespace

void score_questions(trainer::EvalStep& step, const trainer::ModelRef& model) {
  const trainer::Batch& batch = step.batch();
  const at::Tensor likelihoods = likelihoods_of(batch, model);
  const at::Tensor tokens = (batch[kChoiceTarget] != kIgnored).sum(1).cpu();
  const at::Tensor characters = batch[kChoiceCharacters].cpu();
  const at::Tensor facts = batch[kQuestionFacts].cpu();
  trainer::Sums sums = step.sums();
  for (int64_t question = 0, first = 0; const std::string& name : batch.text(kBenchmark)) {
    const auto* own = facts[question++].const_data_ptr<int64_t>();
    const int64_t answer = own[1];
    const at::Tensor scores = likelihoods.narrow(0, first, own[0]);
    // A tie goes to the first choice, as in lm-evaluation-harness. A NaN must not pass for one.
    const auto is_right = [&](const at::Tensor& values) {
      return scores.isnan().any().item<bool>()
                 ? NAN
                 : static_cast<double>(values.argmax().item<int64_t>() == answer);
    };
    sums.add(name + "/acc", is_right(scores), 1);
    if (characters[first].item<int64_t>() >= 0) {
      sums.add(name + "/acc_norm", is_right(scores / characters.narrow(0, first, own[0])), 1);
    }
    sums.add(name + "/path_confidence", scores.softmax(0)[answer], 1);
    sums.add(name + "/ground_confidence", scores[answer], 1);
    if (own[2] != 0) {
      const at::Tensor count = tokens[first + answer];
      step.add_loss({.mean = -scores[answer] / count, .weight = count});
    }
    first += own[0];
  }
}

}  // namespace text
