#include "tests/speech/fixture.h"

namespace trainer::test {
namespace {

/// The model's mask is 0.5 everywhere, so the right result is half the input.
class Enhancing : public Speech {
 protected:
  Enhancing() {
    train("first", model() + set({"validation_dataset=false"}));
    TensorMap tensors = weights("first");
    tensors["fullband_model.fc_output_layer.weight"].zero_();
    tensors["fullband_model.fc_output_layer.bias"].zero_().slice(0, 0, 257).fill_(
        10 * std::tanh(0.05 * 0.5));
    write_weights("half.safetensors", tensors);
  }

  static Words model() {
    return set({"model={ inherit = false, path = 'speech.FullBand', args.hidden_size = 4 }"});
  }
  static Words predict(const std::string& input) {
    return model() + Words{"-P", "half.safetensors", "--predict", input};
  }
};

TEST_F(Enhancing, KeepsEachFilesLengthRateAndChannels) {
  const at::Tensor stereo = at::stack({tone(1.0001, 440, 44100), tone(1.0001, 900, 44100)});
  write_audio("in/stereo.flac", stereo, 44100, SF_FORMAT_FLAC | SF_FORMAT_PCM_24);
  write_audio("in/deeper/loud.wav", 8 * tone(1, 300));
  write_audio("in/one.wav", at::full({1}, 0.5));
  write_audio("in/silent.wav", at::zeros({9000}), 8000);
  write("in/notes.txt", "not audio");
  write("in/broken.wav", "RIFF");
  EXPECT_THAT(failure(1, "out", predict("in")),
              has("error: in/broken.wav", "have no result: in/notes.txt"));

  const Audio result = read_audio("out/stereo.wav");
  EXPECT_EQ(result.rate, 44100);
  ASSERT_EQ(result.samples.sizes(), stereo.sizes());
  EXPECT_LT(largest((result.samples - (stereo / 2)).slice(1, 1000, -1000)), 1e-4);
  EXPECT_LT(largest(read_audio("out/deeper/loud.wav").samples - (4 * tone(1, 300))), 1e-4);
  EXPECT_NEAR(read_audio("out/one.wav").samples.item<double>(), 0.25, 1e-4);
  EXPECT_TRUE(read_audio("out/silent.wav").samples.equal(at::zeros({1, 9000})));
  EXPECT_FALSE(fs::exists("out/broken.wav"));
}

TEST_F(Enhancing, AModelThatFailsOnAClipGetsNoScoreAtAll) {
  // This one's spectrum overflows.
  write_audio("test/noisy/1.wav", at::full({25600}, 3e38));
  train("run", model() + Words{"-V", "-P", "half.safetensors"});
  EXPECT_TRUE(summary("run")["scores"].at("score").is_null());
}

TEST_F(Enhancing, RefusesMp3sThatWereJoined) {
  write_audio("one.mp3", hiss(20), 16000, SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III);
  write("joined.mp3", read("one.mp3") + read("one.mp3"));
  train("out", predict("one.mp3"));
  EXPECT_THAT(failure(2, "out", predict("joined.mp3")), has("longer than its header says"));
}

TEST_F(Enhancing, LeavesNoSeamBetweenSegments) {
  for (const int frames : {15999, 16000, 16001, 23999, 24000, 28000, 64001}) {
    write_audio(c10::str("in/", frames, ".wav"), hiss(frames / 16000.0));
  }
  train("out", predict("in") + set({"trainer.args.segment_seconds=1"}));
  for (const auto& entry : fs::directory_iterator("in")) {
    EXPECT_LT(largest(read_audio("out" / entry.path().filename()).samples -
                      (read_audio(entry).samples / 2)),
              1e-4)
        << entry;
  }
}

TEST_F(Enhancing, AnHourTakesNoMoreMemoryThanMinutes) {
  constexpr int kFormat = SF_FORMAT_WAV | SF_FORMAT_PCM_16;
  write_audio("minutes.wav", tone(60, 440).repeat({5}), 16000, kFormat);
  write_audio("hour.wav", tone(60, 440).repeat({60}), 16000, kFormat);
  const double minutes = training_peak_mb("out", predict("minutes.wav"));
  // The hour's samples alone are 230 MB.
  EXPECT_LT(training_peak_mb("out", predict("hour.wav")), minutes + 100);
  const at::Tensor result = read_audio("out/hour.wav").samples;
  ASSERT_EQ(result.numel(), 3600 * 16000);
  EXPECT_LT(largest(result.view({60, -1}) - (tone(60, 440) / 2)), 1e-4);
}

}  // namespace
}  // namespace trainer::test
