#include <trainer/pretrained.h>

#include "../tokenizer/tokenizer.h"
#include "decoder.h"
#include "model_config.h"

namespace text {
namespace {

struct PretrainedOptions {
  fs::path model;
  std::optional<double> dropout;
  std::optional<DropoutSchedule> dropout_schedule;
  TokenizerOptions tokenizer;

  static void describe(trainer::Args<PretrainedOptions>& args) {
    using O = PretrainedOptions;
    args.field(
            "model", &O::model,
            "A hub name, such as openai-community/gpt2 or hf://OWNER/MODEL@REVISION, or a folder "
            "with config.json and weights.")
        .required()
        .existing()
        .or_hub_name(trainer::HubFiles::kWeights);
    args.field("dropout", &O::dropout,
               "One dropout probability for the embeddings, attention and each block's results, in "
               "place of those of config.json.")
        .min(0)
        .below(1);
    args.field(
        "dropout_schedule", &O::dropout_schedule,
        "A dropout probability that changes with the step, in place of those of config.json.");
    args.section("tokenizer", &O::tokenizer, "How text is turned into tokens.");
  }

  Architecture architecture() const {
    const fs::path file = model / "config.json";
    TORCH_CHECK(
        fs::exists(file), model.string(),
        " is no folder with a config.json; name a folder as transformers saves it, or a hub name");
    const Json config = read_json(file);
    Architecture result = reading(file, [&] { return architecture_of(config); });
    if (dropout) {
      result.dropout = {.embedding = *dropout,
                        .attention = *dropout,
                        .attention_output = *dropout,
                        .mlp_output = *dropout};
    }
    return result;
  }
};

void copy_into(const fs::path& folder, const fs::path& file, const fs::path& name) {
  if (fs::exists(file)) {
    TORCH_CHECK(std::ofstream(folder / name, std::ios::binary) << read_whole(file) << std::flush,
                "cannot write ", name.string(), ": ", c10::utils::str_error(errno));
  }
}

class PretrainedDecoder : public Decoder, public trainer::Pretrained {
 public:
  PretrainedDecoder(const PretrainedOptions& options, const trainer::Context& context)
      : Decoder(options.architecture(), {.schedule = options.dropout_schedule}, context),
        options_(options) {
    const trainer::NamedTensors tensors = context.read_weights(options.model);
    reading("the weights of " + options.model.string(),
            [&] { take({tensors.begin(), tensors.end()}); });
  }

  /// Weights keep their file's type until now, so that those which an adapter freezes never take
  /// the memory of fp32.
  using Module::to;
  void to(torch::Device device, bool non_blocking) override {
    for (const torch::Tensor& parameter : parameters()) {
      if (parameter.requires_grad() && parameter.scalar_type() != torch::kFloat) {
        const torch::Tensor wide = parameter.detach().to(torch::kFloat);
        parameter.requires_grad_(false).set_data(wide);
        parameter.requires_grad_(true);
      }
    }
    Module::to(device, non_blocking);
  }

  fs::path source() const override { return options_.model; }

  void write_config(const fs::path& folder) const override {
    Json config = read_json(options_.model / "config.json");
    // transformers would otherwise round what was learnt to the type of the first weights.
    config["dtype"] = config["torch_dtype"] = "float32";
    TORCH_CHECK(std::ofstream(folder / "config.json") << config.dump(2) << '\n'
                                                      << std::flush,
                "cannot write config.json: ", c10::utils::str_error(errno));
    copy_into(folder, options_.model / "generation_config.json", "generation_config.json");
    const fs::path given = options_.tokenizer.model.value_or(options_.model);
    const bool is_folder = fs::is_directory(given);
    for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
      if (is_folder || (given.extension() == ".json") == (fs::path(name).extension() == ".json")) {
        copy_into(folder, is_folder ? given / name : given, name);
      }
    }
    for (const char* name :
         {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"}) {
      copy_into(folder, (is_folder ? given : given.parent_path()) / name, name);
    }
  }

 private:
  void take(std::map<std::string, torch::Tensor> file) {
    for (const auto& parameter : named_parameters()) {
      const std::string& name = parameter.key();
      // A model without its head is saved without the first part of each name.
      const auto found = file.extract(file.contains(name) ? name : name.substr(name.find('.') + 1));
      TORCH_CHECK(found, "they lack ", name);
      const torch::Tensor& values = found.mapped();
      TORCH_CHECK(values.sizes() == parameter->sizes() && values.is_floating_point() &&
                      values.element_size() > 1,
                  name, " is ", values.sizes(), " of ", values.scalar_type(),
                  ", and config.json asks for reals of the shape ", parameter->sizes());
      parameter->set_data(
          values.to(values.element_size() > 2 ? torch::kFloat : values.scalar_type()).contiguous());
    }
    const torch::Tensor embedding = parameters().front();
    for (const auto& [name, values] : file) {
      const bool is_constant = name.ends_with(".attn.bias") ||
                               name.ends_with(".attn.masked_bias") ||
                               name.ends_with("rotary_emb.inv_freq");
      TORCH_CHECK(is_constant ||
                      (name == "lm_head.weight" && embedding.equal(values.to(embedding.dtype()))),
                  "they have ", name, ", for which the model of config.json has no place");
    }
  }

  PretrainedOptions options_;
};

}  // namespace

void add_pretrained(trainer::Registry& registry) {
  registry.add<PretrainedDecoder, PretrainedOptions>(
      "Pretrained",
      "GPT-2, Llama, SmolLM2, Mistral or Qwen2 with its weights, from the hub or a folder.");
}

}  // namespace text
