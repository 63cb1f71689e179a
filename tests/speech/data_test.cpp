#include <set>

#include "tests/speech/fixture.h"

namespace trainer::test {
namespace {

Words arguments(const Words& assignments) {
  Words keys = {"validation_dataset=false"};
  for (const std::string& assignment : assignments) {
    keys.push_back("train_dataset.args." + assignment);
  }
  return set(keys);
}

/// 1 for two signals that differ only in level.
double likeness(const at::Tensor& first, const at::Tensor& second) {
  return at::cosine_similarity(first.to(at::kDouble), second.to(at::kDouble), 0).item<double>();
}

class Mixtures : public Speech {
 protected:
  /// All samples of so many epochs.
  static TensorMap draw(const Words& assignments, int epochs = 1) {
    fs::remove_all("run");
    train("run", arguments(assignments) + tap("std.mse_loss") +
                     set({c10::str("trainer.train.epochs=", epochs),
                          "train_dataset.dataloader.global_batch_size=64"}));
    TensorMap all = tapped("run");
    for (int step = 1; step < epochs; ++step) {
      for (const auto& [name, tensor] : tapped("run", step)) {
        all[name] = at::cat({all[name], tensor});
      }
    }
    return all;
  }
};

TEST_F(Mixtures, HaveWholeNumberSnrsAndLevelsInTheirRanges) {
  const TensorMap all =
      draw({"snr_range=[3, 5]", "target_dB_FS=-30", "target_dB_FS_floating_value=2"}, 6);
  ASSERT_EQ(all.at("noisy").sizes(), (std::vector<int64_t>{48, 4000}));
  std::set<double> snrs;
  std::set<double> levels;
  for (int row = 0; row < 48; ++row) {
    const at::Tensor noisy = all.at("noisy")[row];
    const at::Tensor clean = all.at("clean")[row];
    snrs.insert(std::round(100 * (decibels(clean) - decibels(noisy - clean))) / 100);
    levels.insert(std::round(100 * decibels(noisy)) / 100);
  }
  EXPECT_THAT(snrs, ElementsAre(3, 4, 5));
  EXPECT_THAT(levels, ElementsAre(-32, -31, -30, -29));
  // The shortest clip is padded, and the longest is cropped somewhere new in each epoch.
  EXPECT_NEAR(likeness(all.at("clean")[0], at::constant_pad_nd(voice(0.2), {0, 800})), 1, 1e-6);
  EXPECT_LT(likeness(all.at("clean")[7], all.at("clean")[15]), 0.99);
}

TEST_F(Mixtures, ThatWouldClipAreTurnedDownTogether) {
  const TensorMap all =
      draw({"snr_range=[7, 7]", "target_dB_FS=-1", "target_dB_FS_floating_value=0"});
  EXPECT_LT(largest(all.at("noisy").abs().amax(1) - 0.99), 1e-5);
  EXPECT_NEAR(decibels(all.at("clean")) - decibels(all.at("noisy") - all.at("clean")), 7, 0.01);
}

TEST_F(Mixtures, JoinNoisesWithGaps) {
  write_audio("steady.wav", at::full({1000}, 0.1));
  const TensorMap all = draw({"noise_dataset=steady.wav", "silence_length=0.03125"});
  const at::Tensor sounds = (all.at("noisy") - all.at("clean")).abs() > 1e-6;
  const at::Tensor expected = at::arange(4000) % 1500 < 1000;
  EXPECT_TRUE(sounds.equal(expected.expand_as(sounds)));
}

TEST_F(Mixtures, MakeTheReverberantSpeechTheTarget) {
  const at::Tensor response = at::zeros({101});
  response[0] = 0.5;
  response[100] = 0.25;
  write_audio("rooms/echo.wav", response);
  const at::Tensor dry = at::constant_pad_nd(voice(0.2), {0, 800});
  const at::Tensor clean =
      draw({"rir_dataset=rooms", "reverb_proportion=0.5", "clean_dataset_limit=1"}, 16).at("clean");
  int reverberant = 0;
  for (const at::Tensor& sample : clean.unbind()) {
    const bool wet = likeness(sample, dry + (0.5 * dry.roll(100))) > 1 - 1e-6;
    EXPECT_TRUE(wet || likeness(sample, dry) > 1 - 1e-6);
    reverberant += wet ? 1 : 0;
  }
  EXPECT_THAT(reverberant, AllOf(::testing::Gt(2), ::testing::Lt(14)));

  train("without", arguments({"rir_dataset=nowhere", "reverb_proportion=0"}));
  EXPECT_THAT(failure(2, "needed", arguments({"reverb_proportion=0.1"})),
              has("rir_dataset is not set"));
}

TEST_F(Mixtures, ReadEveryFormatRateAndChannelCount) {
  const auto in_stereo = [](int rate) {
    return at::stack({tone(1, 440, rate) + (tone(1, 1000, rate) / 2),
                      tone(1, 440, rate) - (tone(1, 1000, rate) / 2)});
  };
  write_audio("any/a.WAV", tone(1, 440, 8000), 8000, SF_FORMAT_WAV | SF_FORMAT_PCM_U8);
  write_audio("any/b.wav", in_stereo(48000), 48000, SF_FORMAT_WAV | SF_FORMAT_PCM_24);
  write_audio("any/c.flac", in_stereo(44100), 44100, SF_FORMAT_FLAC | SF_FORMAT_PCM_16);
  write_audio("any/deeper/d.ogg", in_stereo(22050), 22050, SF_FORMAT_OGG | SF_FORMAT_VORBIS);
  write_audio("any/e.mp3", in_stereo(44100), 44100, SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III);
  write("any/notes.txt", "not audio");
  write("any/._a.wav", "a resource fork");
  fs::create_directory_symlink("..", "any/deeper/up");

  const at::Tensor whole = draw({"clean_dataset=any", "sub_sample_length=false"}).at("clean");
  ASSERT_EQ(whole.sizes(), (std::vector<int64_t>{5, 16000}));
  for (const at::Tensor& clip : whole.unbind()) {
    EXPECT_GT(likeness(clip, tone(1, 440)), 0.995);
  }
  // A crop that is decoded alone equals one of the whole file.
  const TensorMap read = draw({"clean_dataset=any", "noise_dataset=any"}, 3);
  const TensorMap loaded = draw({"clean_dataset=any", "noise_dataset=any",
                                 "pre_load_clean_dataset=true", "pre_load_noise=true"},
                                3);
  EXPECT_LT(largest(read.at("noisy") - loaded.at("noisy")), 1e-5);
}

TEST_F(Mixtures, CropFarIntoCompressedFiles) {
  write_audio("long/a.ogg", tone(40, 440), 16000, SF_FORMAT_OGG | SF_FORMAT_VORBIS);
  write_audio("long/b.mp3", tone(40, 440), 16000, SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III);
  const at::Tensor power =
      at::fft_rfft(draw({"clean_dataset=long", "on_bad_clip=stop"}, 8).at("clean")).abs().square();
  EXPECT_GT((power.select(1, 110) / power.sum(1)).min().item<double>(), 0.99);
}

TEST_F(Mixtures, TakeListsAsEditorsWriteThem) {
  write_audio("lists/řeč 声音 $1.wav", tone(0.25, 300));
  write("lists/all.txt",
        "\xEF\xBB\xBF"
        "clean/0.wav\r\n\r\n  řeč 声音 $1.wav \r\n" +
            fs::absolute("clean/1.wav").string() + "\rclean/2.wav");
  EXPECT_EQ(draw({"clean_dataset=lists/all.txt", "clean_dataset_limit=0"}).at("clean").size(0), 4);
  const at::Tensor chosen =
      draw({"clean_dataset=lists/all.txt", "clean_dataset_offset=1", "clean_dataset_limit=2"})
          .at("clean");
  ASSERT_EQ(chosen.size(0), 2);
  EXPECT_NEAR(likeness(chosen[0], tone(0.25, 300)), 1, 1e-6);
  EXPECT_NEAR(likeness(chosen[1], voice(0.25, 1)), 1, 1e-6);

  write("wide.txt", std::string("\xFF\xFE"
                                "a\0\n\0",
                                6));
  EXPECT_THAT(failure(2, "wide", arguments({"clean_dataset=wide.txt"})), has("wide.txt", "UTF-16"));
  // It opens, and then cannot be read.
  fs::create_symlink("/proc/self/mem", "broken.txt");
  EXPECT_THAT(failure(2, "broken", arguments({"clean_dataset=broken.txt"})),
              has("cannot read", "broken.txt", "Input/output error"));
  EXPECT_THAT(failure(2, "past", arguments({"noise_dataset_offset=2"})),
              has("has 2 audio files", "noise_dataset_offset is 2"));
}

TEST_F(Mixtures, ReportAllMissingFilesTogether) {
  write("clean.txt", "clean/0.wav\ngone.wav\nlost.wav\n");
  write("noise.txt", "away.wav\n");
  EXPECT_THAT(failure(2, "run", arguments({"clean_dataset=clean.txt", "noise_dataset=noise.txt"})),
              has("gone.wav (in clean.txt)", "lost.wav (in clean.txt)", "away.wav (in noise.txt)"));
}

TEST_F(Mixtures, NameBadClipsAndSkipThemOrStop) {
  write("clean/a.wav", "");
  write("clean/b.flac", "no audio at all");
  write_audio("clean/c.wav", at::zeros({0}));
  const auto named =
      has("clean/a.wav: it is empty", "clean/b.flac", "clean/c.wav: it has no samples");
  EXPECT_THAT(train("skips", arguments({})).err, named);
  EXPECT_EQ(summary("skips")["samples"], 8);
  EXPECT_THAT(failure(2, "stops", arguments({"on_bad_clip=stop"})), named);
}

TEST_F(Mixtures, ReplaceAClipWhoseFaultShowsInDecoding) {
  write_audio("clean/0.wav", at::full({4000}, NAN));
  const at::Tensor clean = draw({}).at("clean");
  EXPECT_NEAR(likeness(clean[0], voice(0.25, 1)), 1, 1e-6);
  EXPECT_THAT(read("run/logs/rank0.log"), has("clean/0.wav: it holds a NaN"));
  EXPECT_THAT(failure(1, "stops", arguments({"on_bad_clip=stop"})),
              has("clean/0.wav: it holds a NaN"));
}

using Pairs = Speech;

TEST_F(Pairs, FollowTheDnsLayoutAndAreScoredByFolderAndFile) {
  write_audio("no_reverb/clean/clean_fileid_7.wav", voice(1, 1));
  write_audio("no_reverb/clean/clean_fileid_17.wav", voice(2, 2));
  write_audio("no_reverb/clean/book_clean_fileid_7.flac", voice(1, 3), 16000,
              SF_FORMAT_FLAC | SF_FORMAT_PCM_24);
  write_audio("no_reverb/noisy/clnsp1_snr5_fileid_7.wav", voice(1, 1) + (hiss(1) / 100));
  write_audio("no_reverb/noisy/clnsp2_snr5_fileid_17.wav", voice(2.1, 2) + (hiss(2.1) / 100));
  write_audio("no_reverb/noisy/book_snr5_fileid_7.wav", voice(1, 3) + (hiss(1) / 100));
  const Words flags =
      Words{"-V"} + set({"validation_dataset.args.dataset_dir_list=['no_reverb/', 'test']"});
  EXPECT_THAT(train("run", flags + Words{"-W", "2"}).out, has("STOI/no_reverb/enhanced"));

  const std::vector<Json> files = read_lines("run/scores/step-0.jsonl");
  ASSERT_EQ(files.size(), 8);
  EXPECT_EQ(files[0]["name"], "no_reverb/book_snr5_fileid_7");
  EXPECT_EQ(files[7]["name"], "test/4");
  const at::Tensor noisy = at::tensor(column(files, "SI_SDR/noisy"));
  const at::Tensor enhanced = at::tensor(column(files, "STOI"));
  EXPECT_GT(noisy.slice(0, 0, 3).min().item<double>(), 40);
  const Json scores = summary("run")["scores"];
  EXPECT_NEAR(scores["SI_SDR/noisy"], noisy.mean().item<double>(), 1e-9);
  EXPECT_NEAR(scores["SI_SDR/test/noisy"], noisy.slice(0, 3).mean().item<double>(), 1e-9);
  EXPECT_NEAR(scores["score"], enhanced.slice(0, 0, 3).mean().item<double>(), 1e-9);

  // Neither the batch nor the world size changes a score.
  train("alone", flags + set({"validation_dataset.dataloader.batch_size=1"}));
  EXPECT_EQ(read("alone/scores/step-0.jsonl"), read("run/scores/step-0.jsonl"));
}

TEST_F(Pairs, RefuseAnEmptyFolderAndFilesWithoutPartners) {
  write_audio("test/noisy/extra.wav", hiss(1));
  write_audio("test/noisy/more_fileid_3.wav", hiss(1));
  EXPECT_THAT(failure(2, "run", {}),
              has("no partner", "noisy/extra.wav", "noisy/more_fileid_3.wav"));
  fs::remove_all("test/noisy");
  EXPECT_THAT(failure(2, "run", {}), has("test has no folder called noisy"));
  fs::create_directory("test/noisy");
  EXPECT_THAT(failure(2, "run", {}), has("test/noisy has no audio files"));
}

TEST_F(Pairs, LeaveOutBadClips) {
  write("test/clean/1.wav", "");
  write_audio("test/noisy/2.wav", at::full({4000}, INFINITY));
  EXPECT_THAT(train("run").err, has("clean/1.wav", "noisy/2.wav"));
  EXPECT_EQ(read_lines("run/scores/step-1.jsonl").size(), 3);
  EXPECT_TRUE(summary("run")["scores"]["loss"].is_number());
  train("trained",
        tap("speech.si_snr_loss") + set({"train_dataset={ inherit = false, path = 'speech.Pairs', "
                                         "args.dataset_dir_list = 'test' }"}));
  EXPECT_GT(tapped("trained").at("length").min().item<int64_t>(), 0);
}

}  // namespace
}  // namespace trainer::test
