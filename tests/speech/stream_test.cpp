#include <trainer/session.h>

#include "tests/speech/fixture.h"

namespace trainer::test {
namespace {

struct Transform {
  int64_t size = 512;
  int64_t window = 512;
  int64_t hop = 256;
};

class Streaming : public Speech {
 protected:
  static std::string model(const std::string& name, const std::string& args) {
    const std::map<std::string, std::string> sizes = {
        {"FullBand", "hidden_size = 8, weight_init = false"},
        {"FullSubNet", "fb_model_hidden_size = 8, sb_model_hidden_size = 4, weight_init = true"},
        {"FastFullSubNet",
         "encoder_hidden_sizes = [8, 8], bottleneck_hidden_size = 8, decoder_hidden_size = 8, "
         "num_mels = 12, weight_init = true"}};
    return c10::str("model={ inherit = false, path = 'speech.", name, "', args = { ",
                    sizes.at(name), ", ", args, " } }");
  }

  static Session session_with(const std::string& model, Transform stft = {}) {
    return Session(SessionOptions::from_file("base.toml")
                       .set("meta.device=cpu")
                       .set(model)
                       .set(c10::str("acoustics={ n_fft = ", stft.size, ", win_length = ",
                                     stft.window, ", hop_length = ", stft.hop, " }")));
  }

  /// The whole of [channels, T] at once, through LibTorch's own STFT.
  static at::Tensor whole(Session& session, const at::Tensor& samples, Transform stft = {}) {
    const at::Tensor window = at::hann_window(stft.window);
    const int64_t lacking = std::max<int64_t>(0, (stft.size / 2) + 1 - samples.size(1));
    const at::Tensor noisy =
        at::stft(at::constant_pad_nd(samples, {0, lacking}), stft.size, stft.hop, stft.window,
                 window, true, "reflect", false, true, true);
    const at::Tensor mask = session.predict({{"input", noisy.abs().unsqueeze(1)}})["output"];
    const at::Tensor ratio = 20 * (mask.clamp(-9.9, 9.9) / 10).atanh();
    return at::istft(noisy * at::complex(ratio.select(1, 0), ratio.select(1, 1)), stft.size,
                     stft.hop, stft.window, window, true, false, true, samples.size(1));
  }

  /// The chunks take these sizes in turn, and come in a buffer that is then overwritten.
  static at::Tensor in_chunks(Session& session, const at::Tensor& samples,
                              const std::vector<int64_t>& sizes) {
    const auto stream = session.open_stream();
    std::vector<at::Tensor> results;
    int64_t given = 0;
    for (int64_t taken = 0; taken < samples.size(-1);) {
      const at::Tensor chunk =
          samples.slice(-1, taken, taken + sizes[results.size() % sizes.size()]).clone();
      taken += chunk.size(-1);
      given += results.emplace_back(stream->push(chunk)).size(-1);
      chunk.fill_(NAN);
      EXPECT_LE(taken - given, stream->delay());
    }
    results.push_back(stream->finish());
    EXPECT_GT(stream->real_time_factor(), 0);
    return at::cat(results, -1);
  }

  static at::Tensor stereo(int64_t length) {
    const double seconds = static_cast<double>(length) / 16000;
    return at::stack({voice(seconds) + hiss(seconds), hiss(seconds, 1)});
  }

  static void expect_as_whole(Session& session, int64_t length, Transform stft = {}) {
    const at::Tensor expected = whole(session, stereo(length), stft);
    for (const auto& sizes :
         std::vector<std::vector<int64_t>>{{1, 0, 37}, {stft.hop}, {1500, 3, 700}, {length}}) {
      const at::Tensor streamed = in_chunks(session, stereo(length), sizes);
      ASSERT_EQ(streamed.sizes(), expected.sizes());
      EXPECT_LT(largest(streamed - expected), 1e-5) << length << " in chunks of " << sizes.front();
    }
  }
};

TEST_F(Streaming, EachModelAndNormGivesTheWholeResultAtAnyChunkSize) {
  for (const std::string name : {"FullBand", "FullSubNet", "FastFullSubNet"}) {
    for (const std::string args :
         {"norm_type = 'cumulative_laplace_norm'",
          "norm_type = 'cumulative_layer_norm', look_ahead = 0, sequence_model = 'GRU'",
          "norm_type = 'forgetting_norm', look_ahead = 5"}) {
      SCOPED_TRACE(c10::str(name, ": ", args));
      Session session = session_with(model(name, args));
      expect_as_whole(session, 5200);
    }
  }
}

TEST_F(Streaming, SoDoAllLengthsGroupsAndTransforms) {
  for (const auto& [shrink, stft] : {std::pair{1, Transform{}},
                                     {3, {.size = 128, .window = 101, .hop = 25}},
                                     {4, {.size = 64, .window = 64, .hop = 32}}}) {
    SCOPED_TRACE(shrink);
    Session session = session_with(
        model("FastFullSubNet", c10::str("norm_type = 'forgetting_norm', shrink_size = ", shrink,
                                         ", encoder_input_size = ", (stft.size / 2) + 1)),
        stft);
    for (const int64_t length : {int64_t{1}, stft.size / 2, (stft.size / 2) + 1, stft.size,
                                 (5 * stft.hop) + 3, (200 * stft.hop) + (stft.hop / 2)}) {
      expect_as_whole(session, length, stft);
    }
  }
}

TEST_F(Streaming, StreamsAreApartAndRefuseWhatWouldSpoilThem) {
  std::optional session = session_with(model("FullBand", "norm_type = 'forgetting_norm'"));
  const at::Tensor expected = whole(*session, voice(0.2).unsqueeze(0))[0];
  const auto stream = session->open_stream();
  const auto other = session->open_stream();
  const at::Tensor first = stream->push(voice(0.2).slice(0, 0, 2000));
  other->push(hiss(1));
  EXPECT_THAT(error_of([&] { stream->push(at::full({3}, NAN)); }), has("not finite"));
  EXPECT_THAT(error_of([&] { stream->push(at::zeros({2, 3})); }), has("other channels"));
  EXPECT_THAT(error_of([&] { stream->push(at::zeros({3}, at::kShort)); }), has("floating-point"));
  const at::Tensor second = stream->push(voice(0.2).slice(0, 2000));
  EXPECT_LT(largest(at::cat({first, second, stream->finish()}) - expected), 1e-5);
  EXPECT_THAT(error_of([&] { stream->push(hiss(1)); }), has("has finished"));
  EXPECT_EQ(session->open_stream()->finish().numel(), 0);
  EXPECT_EQ(other->sample_rate(), 16000);
  EXPECT_EQ(other->delay(), 1024);
  session.reset();
  EXPECT_THAT(error_of([&] { other->push(hiss(1)); }), has("Session", "destroyed"));
}

TEST_F(Streaming, AnOfflineNormIsRefused) {
  EXPECT_THAT(error_of([] { session_with(model("FullBand", "look_ahead = 2")).open_stream(); }),
              has("needs the whole recording", "cumulative_laplace_norm"));
  EXPECT_THAT(failure(2, "run", set({"trainer.args.chunk_samples=256"})),
              has("needs the whole recording"));
}

TEST_F(Streaming, PredictGivesTheWholeResultForAFileOfAnyLengthAndRate) {
  train("run", set({model("FastFullSubNet", "norm_type = 'cumulative_layer_norm'"),
                    "validation_dataset=false"}));
  Session session(SessionOptions::from_run("run").set("meta.device=cpu"));
  write_audio("in/long.wav", stereo(70100));
  write_audio("in/fast.wav", stereo(50001), 44100);
  write_audio("in/one.wav", at::full({1}, 0.5), 8000);
  for (const std::string key :
       {"chunk_samples=1000000", "segment_seconds=1", "chunk_samples=100"}) {
    const Outcome outcome =
        trainer(Words{"-P", "run", "--predict", "in", "-o", key} + set({"trainer.args." + key}));
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, has("enhanced 5.5 s of audio at a real-time factor of "));
    EXPECT_LT(largest(read_audio(key + "/long.wav").samples - whole(session, stereo(70100))), 1e-5);
    const at::Tensor resampled = read_audio(key + "/fast.wav").samples;
    ASSERT_THAT(resampled.sizes(), ElementsAre(2, 50001));
    EXPECT_LT(largest(resampled - read_audio("chunk_samples=1000000/fast.wav").samples), 1e-5);
    EXPECT_EQ(read_audio(key + "/one.wav").samples.numel(), 1);
  }
}

TEST_F(Streaming, MemoryDoesNotGrowWithTheLength) {
  train("run", set({model("FastFullSubNet", "norm_type = 'cumulative_laplace_norm'"),
                    "validation_dataset=false"}));
  const auto peak_mb = [](int minutes) {
    const std::string file = c10::str(minutes, ".wav");
    write_audio(file, hiss(60).repeat({minutes}), 16000, SF_FORMAT_WAV | SF_FORMAT_PCM_16);
    return peak_mb_of(Words{"-P", "run", "--predict", file, "-o", "out"} +
                      set({"trainer.args.chunk_samples=4000"}));
  };
  // The longer file's samples alone are 58 MB.
  EXPECT_LT(peak_mb(15), peak_mb(1) + 10);
}

}  // namespace
}  // namespace trainer::test
