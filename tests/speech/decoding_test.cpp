// An audio file is read whole, or that is said.

#include "tests/speech/fixture.h"

namespace trainer::test {
namespace {

class Decoding : public Speech {
 protected:
  static std::string encoded(int format, const at::Tensor& samples = voice(2)) {
    write_audio("encoded", samples, 16000, format);
    return read("encoded");
  }

  /// The warnings of a run whose validation reads all of clean/.
  static std::string warnings() {
    fs::remove_all("run");
    return train("run", set({"validation_dataset={ inherit = false, path = 'speech.Mixtures' }",
                             "validation_dataset.args={ clean_dataset = 'clean', noise_dataset = "
                             "'noise', sub_sample_length = false }"}))
        .err;
  }

  const std::map<std::string, int> formats_ = {{"wav", SF_FORMAT_WAV | SF_FORMAT_PCM_16},
                                               {"aiff", SF_FORMAT_AIFF | SF_FORMAT_PCM_24},
                                               {"au", SF_FORMAT_AU | SF_FORMAT_ULAW},
                                               {"w64", SF_FORMAT_W64 | SF_FORMAT_FLOAT},
                                               {"caf", SF_FORMAT_CAF | SF_FORMAT_PCM_16},
                                               {"rf64", SF_FORMAT_RF64 | SF_FORMAT_PCM_16},
                                               {"sph", SF_FORMAT_NIST | SF_FORMAT_PCM_16},
                                               {"flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16},
                                               {"ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS},
                                               {"opus", SF_FORMAT_OGG | SF_FORMAT_OPUS},
                                               {"mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III}};
};

TEST_F(Decoding, WholeFilesGiveNoWarningEvenWithTags) {
  for (const auto& [extension, format] : formats_) {
    write("clean/whole." + extension, encoded(format));
  }
  std::string wav = encoded(formats_.at("wav"));
  write("clean/whole with a tag.wav",
        wav + std::string("ID3\3\0\0\0\0\x20\0", 10) + std::string(4096, '\0'));
  write("clean/whole with a chunk.wav",
        wav + std::string("JUNK\0\x10\0\0", 8) + std::string(4096, '\0'));
  write("clean/whole with padding.wav", wav + std::string(2048, '\0'));
  write("clean/whole from a pipe.wav", wav.replace(wav.find("data") + 4, 4, "\xFF\xFF\xFF\xFF"));
  EXPECT_THAT(warnings(), Not(has("clean/whole")));
}

TEST_F(Decoding, FilesThatAreCutShortAreNamed) {
  for (const auto& [extension, format] : formats_) {
    const std::string whole = encoded(format, voice(6));
    write("clean/cut." + extension, whole.substr(0, whole.size() * 2 / 3));
  }
  const std::string said = warnings();
  for (const auto& entry : formats_) {
    EXPECT_THAT(said, has("clean/cut." + entry.first));
  }
}

TEST_F(Decoding, FilesThatGoOnPastTheirHeaderAreNamed) {
  for (const auto& [extension, format] : formats_) {
    write("clean/joined." + extension, encoded(format) + encoded(format, hiss(6)));
    const std::string once = encoded(format, hiss(4));
    write("clean/twice." + extension, once + once);
  }
  std::string wav = encoded(formats_.at("wav"), hiss(2));
  write("clean/unfinished.wav", wav.replace(wav.find("data") + 4, 4, std::string("\0\x10\0\0", 4)));
  const std::string said = warnings();
  EXPECT_THAT(said, has("unfinished.wav: it is longer than its header says"));
  for (const auto& entry : formats_) {
    EXPECT_THAT(said, has("clean/joined." + entry.first, "clean/twice." + entry.first));
  }
}

TEST_F(Decoding, ClipsThatAreLeftOutAreNamedAndTooManyStopTheRun) {
  write("clean/memo.m4a", std::string("\0\0\0\x18"
                                      "ftypM4A ",
                                      12));
  fs::copy("clean/memo.m4a", "clean/renamed.wav");
  write_audio("test/clean/alone.wav", voice(1));
  write_audio("test/clean/uneven.wav", voice(2));
  write_audio("test/noisy/uneven.wav", voice(1));
  EXPECT_THAT(train("run").err,
              has("memo.m4a", "M4A recording", "clean/alone.wav", "uneven.wav has 16000 samples"));
  for (int number = 0; number < 5; ++number) {
    write(c10::str("noise/empty ", number, ".wav"), "");
  }
  EXPECT_THAT(failure(2, "few", {}), has("5 of 7 clips of noise_dataset", "max_skipped_share"));
}

TEST_F(Decoding, ARunOfTheFirstReleaseKeepsItsLitter) {
  write_audio("clean/#recycle/old.wav", voice(1));
  train("run", set({"train_dataset.args.list_as_in_1_0=true"}));
  EXPECT_THAT(failure(2, "run", Words{"-R"} + set({"train_dataset.args.list_as_in_1_0=false"})),
              has("had 9 samples"));
  ASSERT_EQ(script("sed -i /list_as_in_1_0/d run/config.toml").status, 0);
  EXPECT_THAT(train("run", {"-R"}).err, Not(has("other data")));
}

TEST_F(Decoding, AResumeNoticesOtherNoise) {
  train("run");
  write_audio("noise/another.wav", hiss(1, 9));
  EXPECT_THAT(train("run", {"-R"}).err,
              AllOf(has("training set has other data"), Not(has("afresh"))));
}

}  // namespace
}  // namespace trainer::test
