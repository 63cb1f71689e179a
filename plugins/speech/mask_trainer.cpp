#include <iomanip>

#include "components.h"
#include "enhance.h"
#include "mask_stream.h"
#include "scoreboard.h"
#include "spectrum.h"
#include "speech_set.h"

namespace speech {
namespace {

using torch::Tensor;
using trainer::Batch;
using trainer::LossValue;

/// `[trainer.visualization]`
struct Visualization {
  std::vector<std::string> metrics = {"SI_SDR", "STOI"};
  int64_t n_samples = 5;
  int64_t num_workers = 4;

  static void describe(trainer::Args<Visualization>& args) {
    using V = Visualization;
    args.field("metrics", &V::metrics,
               "The speech scores to compute. SI_SDR and STOI are computed in any case.")
        .choices({"WB_PESQ", "NB_PESQ", "STOI", "SI_SDR"});
    args.field("n_samples", &V::n_samples,
               "The number of clips from each validation folder that go to TensorBoard.")
        .min(0);
    args.field("num_workers", &V::num_workers,
               "The number of processes that compute PESQ, up to the rank's cores.")
        .min(0);
  }
};

struct MaskTrainerOptions {
  std::string pesq_python = "python3";
  double segment_seconds = 60;
  std::optional<int64_t> chunk_samples;
  Acoustics acoustics;
  Visualization visualization;

  static void describe(trainer::Args<MaskTrainerOptions>& args) {
    using O = MaskTrainerOptions;
    args.field("pesq_python", &O::pesq_python, "The Python interpreter that has the pesq package.");
    args.field(
            "segment_seconds", &O::segment_seconds,
            "The seconds of audio that --predict enhances at a time, if the model is not causal.")
        .min(1)
        .max(1e6);
    args.field("chunk_samples", &O::chunk_samples,
               "Makes --predict give a causal model this many samples at a time, as a live source "
               "would. With acoustics.hop_length, it goes frame by frame.")
        .min(1)
        .max(1e8);
    args.section("acoustics", &O::acoustics, Acoustics::kHelp);
    args.section("trainer.visualization", &O::visualization,
                 "Which scores validation computes, and how many examples it logs.");
  }
};

/// A sample's text, or nothing if the dataset has none of that name.
std::string text_of(const Batch& batch, std::string_view name, int64_t row) {
  for (const auto& [key, texts] : batch.texts()) {
    if (key == name) {
      return texts.at(static_cast<std::size_t>(row));
    }
  }
  return {};
}

class MaskTrainer : public trainer::Trainer,
                    public trainer::OpensStreams,
                    public trainer::Predicts,
                    public trainer::Stateful,
                    public trainer::Subscribes,
                    public trainer::Summarizes {
 public:
  MaskTrainer(const MaskTrainerOptions& options, const trainer::Context& context)
      : options_(options),
        context_(context),
        model_(context.model()),
        loss_(context.loss()),
        optimizer_(context.optimizer()),
        stft_(options.acoustics, context.device()),
        scoreboard_(options.acoustics.sr, context) {
    if (const auto* model = dynamic_cast<const MaskModel*>(&*model_)) {
      TORCH_CHECK(model->num_freqs() == stft_.bins(), "acoustics.n_fft = ", options.acoustics.n_fft,
                  " gives ", stft_.bins(),
                  " bins, and the model's encoder_input_size or num_freqs is ", model->num_freqs());
    }
    if (options.chunk_samples) {
      require_causal_model();
    }
    check_rate("train_dataset", context.train_dataset());
    check_rate("validation_dataset", context.validation_dataset());
    if (const auto* set = dynamic_cast<const SpeechSet*>(context.validation_dataset())) {
      first_folder_ = set->first_folder();
    }
  }

  void subscribe(trainer::Events& events) override {
    events.on(trainer::Event::kStart, [this] { choose_score(); });
    events.on(trainer::Event::kValidationStart, [this] { clips_seen_ = 0; });
    events.on(trainer::Event::kEnd, [this] { report_speed(); });
  }

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) {
      const Tensor noisy = stft_.analyze(batch["noisy"]);
      return loss_of(mask_for(noisy), noisy, batch);
    });
  }

  /// Clip by clip: the offline norms would let a batch's padding into the result.
  void eval_step(trainer::EvalStep& step) override {
    const Batch& batch = step.batch();
    const Tensor enhanced = torch::zeros_like(batch["noisy"], torch::kFloat);
    std::vector<ScoredClip> clips;
    for (int64_t row = 0; row < batch["noisy"].size(0); ++row) {
      const int64_t length =
          batch.contains("length") ? batch["length"][row].item<int64_t>() : batch["noisy"].size(1);
      if (length == 0) {
        continue;
      }
      const Batch one{{"noisy", batch["noisy"].narrow(0, row, 1).narrow(1, 0, length)},
                      {"clean", batch["clean"].narrow(0, row, 1).narrow(1, 0, length)}};
      const Tensor noisy = stft_.analyze(one["noisy"]);
      const Batch output = mask_for(noisy);
      LossValue loss = loss_of(output, noisy, one);
      loss.weight = torch::ones({});
      step.add_loss(loss);
      const Tensor result = enhanced[row].narrow(0, 0, length);
      result.copy_(stft_.synthesize(apply_mask(noisy, output["output"]), length)[0]);
      clips.push_back({.name = text_of(batch, "name", row),
                       .folder = text_of(batch, "folder", row),
                       .position = batch.contains("position")
                                       ? std::optional(batch["position"][row].item<int64_t>())
                                       : std::nullopt,
                       .noisy = one["noisy"][0].to(torch::kCPU, torch::kFloat),
                       .clean = one["clean"][0].to(torch::kCPU, torch::kFloat),
                       .enhanced = result.cpu()});
      show(clips.back());
    }
    scoreboard_.score(clips, step);
    step.score({{"output", enhanced}});
  }

  /// Adds FullSubNet's "score". PESQ, from -0.5 to 4.5, is brought to STOI's range.
  trainer::Scores summarize(trainer::Scores means) const override {
    const auto mean_of = [&](const char* metric) {
      const auto found = means.find(Scoreboard::key(metric, first_folder_));
      return found == means.end() ? NAN : found->second;
    };
    const double intelligibility = mean_of("STOI");
    means["score"] = score_has_pesq_.value_or(false)
                         ? (intelligibility + ((mean_of("WB_PESQ") + 0.5) / 5)) / 2
                         : intelligibility;
    return means;
  }

  void predict(trainer::Prediction& prediction) override {
    const auto start = std::chrono::steady_clock::now();
    const auto stream = causal_model() == nullptr ? nullptr : open_stream();
    const auto [seconds, flaw] = enhance_file(
        prediction,
        {.rate = options_.acoustics.sr,
         .segment_seconds = options_.segment_seconds,
         .enhance =
             [this](const Tensor& samples) {
               const Tensor noisy = stft_.analyze(samples.unsqueeze(0).to(context_.device()));
               return stft_
                   .synthesize(apply_mask(noisy, mask_for(noisy)["output"]), samples.numel())[0]
                   .cpu();
             },
         .stream = stream.get(),
         .chunk_samples = options_.chunk_samples});
    seconds_enhanced_ += seconds;
    time_enhancing_ += std::chrono::steady_clock::now() - start;
    if (!flaw.empty()) {
      context_.warn(c10::str(prediction.input().string(), ": ", flaw));
    }
  }

  std::unique_ptr<trainer::SignalStream> open_stream() override {
    require_causal_model();
    return std::make_unique<MaskStream>(*causal_model(), stft_);
  }

  void save_state(trainer::State& state) const override {
    state.set_integer("score_has_pesq", score_has_pesq_.value_or(false) ? 1 : 0);
  }
  void load_state(const trainer::State& state) override {
    score_has_pesq_ = state.integer("score_has_pesq") != 0;
  }

 private:
  MaskModel* causal_model() const {
    auto* model = dynamic_cast<MaskModel*>(&*model_);
    return model != nullptr && model->is_causal() ? model : nullptr;
  }

  void require_causal_model() const {
    TORCH_CHECK(causal_model() != nullptr,
                "this model needs the whole recording, so it cannot enhance a stream\nthat takes "
                "one of the speech plugin's models, trained with a norm_type of "
                "cumulative_laplace_norm, cumulative_layer_norm or forgetting_norm");
  }

  void report_speed() const {
    if (seconds_enhanced_ > 0) {
      std::ostringstream text;
      text << std::fixed << std::setprecision(1) << "enhanced " << seconds_enhanced_
           << " s of audio at a real-time factor of " << std::setprecision(3)
           << time_enhancing_.count() / seconds_enhanced_;
      context_.info(text.str());
    }
  }

  void check_rate(const char* table, const trainer::Dataset* dataset) const {
    const auto* set = dynamic_cast<const SpeechSet*>(dataset);
    TORCH_CHECK(set == nullptr || set->rate() == options_.acoustics.sr, "acoustics.sr is ",
                options_.acoustics.sr, ", and ", table, ".args.sr is ", set->rate(),
                "; they must be equal");
  }

  /// A resumed run keeps the formula that it began with, or its scores would not compare.
  void choose_score() {
    if (context_.validation_dataset() == nullptr) {
      return;
    }
    scoreboard_.add_pesq(
        options_.visualization.metrics, options_.pesq_python,
        std::clamp<int64_t>(options_.visualization.num_workers, 1, at::get_num_threads()));
    const bool available = scoreboard_.has("WB_PESQ");
    if (!score_has_pesq_ || context_.monitor_changed()) {
      score_has_pesq_ = available;
    } else if (*score_has_pesq_ != available && context_.rank() == 0) {
      context_.warn(
          available ? "\"score\" stays STOI alone, as earlier in this run"
                    : "this run's \"score\" includes WB_PESQ, so without that the best checkpoint "
                      "stays as it is; or set trainer.validation.monitor = \"STOI\"");
    }
  }

  Batch mask_for(const Tensor& noisy) const {
    return model_({{"input", noisy.abs().unsqueeze(1)}});
  }

  /// The loss gets the batch, with the ideal mask of the model's bins as "target".
  LossValue loss_of(const Batch& output, const Tensor& noisy, Batch batch) const {
    Tensor target = ideal_mask(noisy, stft_.analyze(batch["clean"]));
    if (output.contains("bins")) {
      target = target.take_along_dim(output["bins"].unsqueeze(1).unsqueeze(3), 2);
    }
    batch.set("target", target);
    return loss_(output, batch);
  }

  void show(const ScoredClip& clip) {
    const int64_t position = clip.position.value_or(clips_seen_++);
    if (position >= options_.visualization.n_samples) {
      return;
    }
    const std::string name = clip.name.empty() ? c10::str("clip ", position) : clip.name;
    const Tensor signals = torch::stack({clip.noisy, clip.enhanced, clip.clean});
    context_.log_image(name + "/noisy, enhanced, clean",
                       draw_spectra(stft_.analyze(signals.to(context_.device())).unbind()));
    context_.log_audio(name + "/enhanced", clip.enhanced, options_.acoustics.sr);
    if (shown_.insert(name).second) {
      context_.log_audio(name + "/noisy", clip.noisy, options_.acoustics.sr);
      context_.log_audio(name + "/clean", clip.clean, options_.acoustics.sr);
    }
  }

  MaskTrainerOptions options_;
  trainer::Context context_;
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
  Stft stft_;
  Scoreboard scoreboard_;
  std::string first_folder_;
  std::optional<bool> score_has_pesq_;
  int64_t clips_seen_ = 0;
  std::set<std::string> shown_;
  double seconds_enhanced_ = 0;
  std::chrono::duration<double> time_enhancing_{};
};

}  // namespace

void add_mask_trainer(trainer::Registry& registry) {
  add_with_alias<MaskTrainer, MaskTrainerOptions>(
      registry, "MaskTrainer", "trainer.Trainer",
      "Trains a complex ratio mask, scores it, and enhances audio files.");
}

}  // namespace speech
