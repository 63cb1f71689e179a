#include "tests/speech/fixture.h"
#include "tests/support/formula_weights.h"

namespace trainer::test {
namespace {

/// Compares with a folder that Python wrote: weights, one training step, and one recording.
class SpeechParity : public SpeechWithPython {
 protected:
  static void compare(const fs::path& folder, const Json& facts, const fs::path& checkpoint) {
    const std::map<std::string, std::string> paths = {
        {"fullband", "speech.FullBand"},
        {"fullsubnet", "speech.FullSubNet"},
        {"fast_fullsubnet", "fast_fullsubnet.model.Model"}};
    Words flags = Words{"-P", checkpoint} +
                  set({"model.inherit=false", "model.path=" + paths.at(facts["model"])});
    for (const auto& [key, value] : facts["args"].items()) {
      flags = flags + set({c10::str("model.args.", key, "=", value.dump())});
    }
    compare_step(weights(folder / "step.safetensors"), facts, flags);

    train("enhanced", flags + Words{"--predict", folder / "noisy.wav"});
    EXPECT_LT(largest(read_audio("enhanced/noisy.wav").samples -
                      read_audio(folder / "enhanced.wav").samples),
              1e-4);

    for (const std::string part : {"noisy", "clean"}) {
      write("one/" + part + "/clip.wav", read(folder / (part + ".wav")));
    }
    train("scored", flags + Words{"-V"} + with_pesq() +
                        set({"validation_dataset.args.dataset_dir_list=one"}));
    const Json scores = summary("scored")["scores"];
    for (const auto& [signal, expected] : facts["scores"].items()) {
      for (const auto& [metric, value] : expected.items()) {
        EXPECT_NEAR(scores.at(c10::str(metric, "/one/", signal)), value,
                    metric == "STOI" ? 1e-3 : 1e-2)
            << metric;
      }
    }
    EXPECT_NEAR(scores["score"],
                (scores["STOI"].get<double>() + ((scores["WB_PESQ"].get<double>() + 0.5) / 5)) / 2,
                1e-12);
  }

  static void compare_step(const TensorMap& step, const Json& facts, const Words& flags) {
    const int64_t samples = step.at("noisy").size(0);
    for (int64_t row = 0; row < samples; ++row) {
      for (const std::string part : {"noisy", "clean"}) {
        write_audio(c10::str("step/", part, "/", row, ".wav"), step.at(part)[row]);
      }
    }
    // After one step, SGD's momentum is the gradient.
    train("run", flags + tap(facts.value("loss", "std.mse_loss")) +
                     set({"validation_dataset=false", "train_dataset.path=speech.Pairs",
                          "train_dataset.args={ inherit = false, dataset_dir_list = 'step' }",
                          "optimizer={ path = 'std.SGD', args = { lr = 0.1, momentum = 0.9 } }"}));
    // Python puts the samples of each band group together.
    const at::Tensor order =
        (at::arange(samples) % facts["args"].value("num_groups_in_drop_band", 1))
            .argsort(/*stable=*/true, 0);
    const TensorMap seen = tapped("run");
    EXPECT_LT(relative_error(seen.at("output").index_select(0, order), step.at("mask")), 1e-4);
    EXPECT_LT(relative_error(seen.at("target").index_select(0, order), step.at("target")), 1e-4);
    EXPECT_NEAR(
        metrics("run", "train").at(0)["loss"].get<double>() / step.at("loss").item<double>(), 1,
        1e-4);
    const TensorMap state = weights("run/checkpoints/latest/state/optimizer.safetensors");
    for (const auto& entry : weights("run")) {
      const std::string& name = entry.first;
      if (name == "mel_scale.fb") {
        EXPECT_LT(relative_error(entry.second, step.at(name)), 1e-4);
        continue;
      }
      const at::Tensor& gradient = state.at(name + ".momentum_buffer");
      // A case that would be too large has only the norms of its matrices' gradients.
      EXPECT_LT(step.contains("grad." + name)
                    ? relative_error(gradient, step.at("grad." + name))
                    : std::abs((gradient.to(at::kDouble).norm().item<double>() /
                                facts.at("gradient_norms").at(name).get<double>()) -
                               1),
                1e-4)
          << name;
    }
  }

  static void compare_with_reference(const std::string& name) {
    const fs::path folder = reference_folder() / name;
    if (!fs::exists(folder)) {
      GTEST_SKIP() << folder << " is absent";
    }
    // The target divides by nearly silent bins, where it shows the FFT's rounding: on Intel's
    // processors PyTorch itself is 6e-3 from these files, unless MKL keeps to its generic code.
    ::setenv("MKL_CBWR", "COMPATIBLE", 1);
    compare(folder, Json::parse(read(folder / "case.json")),
            name == "fast" ? formula_checkpoint() : folder / "checkpoint.tar");
  }

  static fs::path formula_checkpoint() {
    TensorMap tensors =
        first_weights("{ path = 'speech.FastFullSubNet', args.bottleneck_hidden_size = 16 }");
    for (auto& [name, tensor] : tensors) {
      if (name != "mel_scale.fb") {
        tensor.copy_(formula_noise(name, tensor.sizes()) *
                     (tensor.dim() == 1 ? 0.1 : 3 / std::sqrt(tensor.size(1))));
      }
    }
    write_weights("formula.safetensors", tensors);
    return "formula.safetensors";
  }

  static void compare_with_twin(const std::string& facts, double seconds = 3) {
    write_audio("case/clean.wav", voice(seconds));
    write_audio("case/noisy.wav", voice(seconds) + hiss(seconds));
    compare("case", python("speech.py", {"case", "case", facts}), "case/checkpoint.tar");
  }
};

TEST_F(SpeechParity, ReferenceFast) { compare_with_reference("fast"); }
TEST_F(SpeechParity, ReferenceFullBand) { compare_with_reference("fullband"); }
TEST_F(SpeechParity, ReferenceGruCumulative) { compare_with_reference("gru_cumulative"); }
TEST_F(SpeechParity, ReferenceLstmOffline) { compare_with_reference("lstm_offline"); }

TEST_F(SpeechParity, TwinWithTheGaussianNormAndThreeGroups) {
  compare_with_twin(R"({"model": "fullsubnet", "loss": "std.mse_loss", "args": {
      "sequence_model": "LSTM", "norm_type": "offline_gaussian_norm", "look_ahead": 1,
      "fb_num_neighbors": 2, "sb_num_neighbors": 3, "num_groups_in_drop_band": 3,
      "fb_model_hidden_size": 12, "sb_model_hidden_size": 8,
      "fb_output_activate_function": "PReLU", "sb_output_activate_function": "Tanh"}})");
}

TEST_F(SpeechParity, TwinWithTheSiSnrLoss) {
  compare_with_twin(R"({"model": "fullsubnet", "loss": "speech.si_snr_loss", "args": {
      "sequence_model": "GRU", "norm_type": "offline_laplace_norm", "look_ahead": 2,
      "fb_num_neighbors": 0, "sb_num_neighbors": 15, "num_groups_in_drop_band": 1,
      "fb_model_hidden_size": 12, "sb_model_hidden_size": 8,
      "fb_output_activate_function": "ReLU6", "sb_output_activate_function": false}})");
}

TEST_F(SpeechParity, TwinFullBandWithTheL1Loss) {
  compare_with_twin(R"({"model": "fullband", "loss": "std.l1_loss", "args": {
      "sequence_model": "GRU", "norm_type": "cumulative_laplace_norm", "look_ahead": 0,
      "hidden_size": 12, "output_activate_function": "LeakyReLU"}})");
}

TEST_F(SpeechParity, TwinFastWithTheLayerNormAndGroupsOfThree) {
  compare_with_twin(R"({"model": "fast_fullsubnet", "loss": "std.mse_loss", "args": {
      "sequence_model": "GRU", "norm_type": "cumulative_layer_norm", "look_ahead": 1,
      "shrink_size": 3, "num_mels": 20, "encoder_hidden_sizes": [10, 9], "decoder_hidden_size": 12,
      "bottleneck_hidden_size": 7, "bottleneck_num_layers": 3,
      "noisy_input_num_neighbors": 2, "encoder_output_num_neighbors": 1}})");
}

TEST_F(SpeechParity, TwinFastWithAShortLastGroup) {
  compare_with_twin(R"({"model": "fast_fullsubnet", "loss": "std.mse_loss", "args": {
      "sequence_model": "LSTM", "norm_type": "offline_gaussian_norm", "look_ahead": 2,
      "shrink_size": 5, "num_mels": 32, "encoder_hidden_sizes": [8, 8], "decoder_hidden_size": 8,
      "bottleneck_hidden_size": 8, "bottleneck_num_layers": 1,
      "noisy_input_num_neighbors": 5, "encoder_output_num_neighbors": 0}})");
}

// The recording has more than the 192 frames after which this norm forgets at a steady rate.
TEST_F(SpeechParity, TwinWithTheForgettingNorm) {
  compare_with_twin(R"({"model": "fullsubnet", "loss": "std.mse_loss", "args": {
      "sequence_model": "LSTM", "norm_type": "forgetting_norm", "look_ahead": 2,
      "fb_num_neighbors": 1, "sb_num_neighbors": 4, "num_groups_in_drop_band": 2,
      "fb_model_hidden_size": 12, "sb_model_hidden_size": 8,
      "fb_output_activate_function": "ReLU", "sb_output_activate_function": false}})",
                    4);
}

TEST_F(SpeechParity, MelBandsFollowTheSampleRate) {
  python("speech.py", {"mels", "129", "40", "8000"});
  EXPECT_LT(
      relative_error(first_weights("{ path = 'speech.FastFullSubNet', args = { num_mels = 40, "
                                   "encoder_input_size = 129 } }\nacoustics.sr = 8000")
                         .at("mel_scale.fb"),
                     weights("mels.safetensors").at("fb")),
      1e-6);
}

TEST_F(SpeechParity, StoiAtOtherRates) {
  for (const int rate : {8000, 10000, 44100}) {
    const std::string name = std::to_string(rate);
    write_audio(name + "/clean/a.wav", voice(5), rate);
    write_audio(name + "/noisy/a.wav", voice(5) + (3 * hiss(5)), rate);
    train("run" + name,
          Words{"-V"} + set({"acoustics.sr=" + name, "validation_dataset.args.sr=" + name,
                             "validation_dataset.args.dataset_dir_list=" + name}));
    EXPECT_NEAR(
        summary("run" + name)["scores"]["STOI/noisy"],
        python("speech.py", {"score", name + "/clean/a.wav", name + "/noisy/a.wav"})["STOI"], 1e-6);
  }
}

}  // namespace
}  // namespace trainer::test
