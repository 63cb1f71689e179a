#pragma once

#include <trainer/plugin.h>

namespace standard {

using Patterns = std::vector<std::string>;

struct LoraOptions {
  trainer::Nested<trainer::Model> model;
  int64_t rank = 8;
  double alpha = 8;
  Patterns targets;
  double dropout = 0;
  Patterns also_train;
  Patterns transposed;
  std::string frozen_dtype = "auto";
  std::optional<std::filesystem::path> adapter;

  static void describe(trainer::Args<LoraOptions>& args) {
    using O = LoraOptions;
    args.field("model", &O::model,
               "The model to adapt, with a path and args. Its weights are frozen.");
    args.field("rank", &O::rank, "The rank of each adapter.").min(1).max(65536);
    args.field("alpha", &O::alpha, "Each adapter's result is multiplied by alpha / rank.").above(0);
    args.field("targets", &O::targets,
               "The layers that get an adapter, by the end of their names or by a pattern, such as "
               "\"q_proj\" or \"layer4.*.conv?\". By default they are q_proj, v_proj and c_attn.");
    args.field("dropout", &O::dropout,
               "The dropout probability on the input of a linear layer's adapter.")
        .min(0)
        .below(1);
    args.field(
        "also_train", &O::also_train,
        "Layers that are trained whole, such as a new output layer. They are named as in targets.");
    args.field("transposed", &O::transposed,
               "The targets whose weight is [inputs, outputs], as in an imported GPT-2. The text "
               "plugin's models say so themselves.");
    args.field(
            "frozen_dtype", &O::frozen_dtype,
            "The type in which frozen matrices are kept. With auto, a text.Pretrained model keeps "
            "that of its file. It does not change the precision of the arithmetic.")
        .choices({"auto", "bf16", "fp32"});
    args.field("adapter", &O::adapter,
               "An adapter to start from: a folder as PEFT saves it, or a hub name.")
        .existing()
        .or_hub_name(trainer::HubFiles::kWeights);
  }
};

}  // namespace standard
