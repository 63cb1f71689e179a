#include "tests/speech/fixture.h"

#include <numbers>

#include "core/config/expand_path.h"

namespace trainer::test {
namespace {

at::Tensor times(double seconds, int rate) {
  return at::arange(std::llround(seconds * rate), at::kDouble) / rate;
}

}  // namespace

void write_audio(const fs::path& file, const at::Tensor& samples, int rate, int format) {
  fs::create_directories(fs::absolute(file).parent_path());
  const at::Tensor frames = at::atleast_2d(samples).to(at::kFloat).t().contiguous();
  SF_INFO info{};
  info.samplerate = rate;
  info.channels = static_cast<int>(frames.size(1));
  info.format = format;
  SNDFILE* sound = sf_open(file.c_str(), SFM_WRITE, &info);
  ASSERT_NE(sound, nullptr) << file << sf_strerror(nullptr);
  EXPECT_EQ(sf_writef_float(sound, frames.const_data_ptr<float>(), frames.size(0)), frames.size(0));
  sf_close(sound);
}

Audio read_audio(const fs::path& file) {
  SF_INFO info{};
  SNDFILE* sound = sf_open(file.c_str(), SFM_READ, &info);
  TORCH_CHECK(sound != nullptr, file, sf_strerror(nullptr));
  const at::Tensor frames = at::empty({info.frames, info.channels});
  sf_readf_float(sound, frames.data_ptr<float>(), info.frames);
  sf_close(sound);
  return {.samples = frames.t(), .rate = info.samplerate};
}

at::Tensor voice(double seconds, int seed) {
  const at::Tensor time = times(seconds, 16000);
  const at::Tensor phase =
      2 * std::numbers::pi * ((110 + (9 * seed)) * time + 3 * (5 * time).sin());
  at::Tensor sum = at::zeros_like(time);
  for (int harmonic = 1; harmonic <= 24; ++harmonic) {
    sum += (harmonic * phase).sin() * (1.2 + (7 * time + harmonic).sin()) / harmonic;
  }
  return (0.08 * sum * ((9 * time + seed).sin() + 0.6).clamp_min(0.01)).to(at::kFloat);
}

at::Tensor hiss(double seconds, int seed) {
  return 0.03 * at::randn({std::llround(seconds * 16000)},
                          at::detail::createCPUGenerator(static_cast<std::uint64_t>(seed)));
}

at::Tensor tone(double seconds, double hertz, int rate) {
  return (0.5 * (2 * std::numbers::pi * hertz * times(seconds, rate)).sin()).to(at::kFloat);
}

double decibels(const at::Tensor& samples) {
  return 10 * std::log10(samples.to(at::kDouble).square().mean().item<double>());
}

double largest(const at::Tensor& values) { return values.abs().max().item<double>(); }

Speech::Speech() {
  write("base.toml", R"([train_dataset]
path = "speech.Mixtures"
args = { clean_dataset = "clean", noise_dataset = "noise", sub_sample_length = 0.25 }
dataloader = { global_batch_size = 8, shuffle = false }

[validation_dataset]
path = "speech.Pairs"
args.dataset_dir_list = ["test"]
dataloader.batch_size = 4

[model]
path = "speech.FullSubNet"
args = { fb_model_hidden_size = 8, sb_model_hidden_size = 4, weight_init = false }

[loss_function]
name = "mse_loss"

[trainer]
path = "speech.MaskTrainer"
train.log_interval = 1
validation.save_max_metric_score = true
)");
  for (int number = 0; number < 8; ++number) {
    write_audio(c10::str("clean/", number, ".wav"), voice(0.2 + (0.05 * number), number));
  }
  for (int number = 0; number < 2; ++number) {
    write_audio(c10::str("noise/", number, ".wav"), hiss(0.1 + number, number));
  }
  for (int number = 0; number < 5; ++number) {
    write_pair("test", std::to_string(number), voice(1.5 + (0.1 * number), number));
  }
}

void Speech::write_pair(const fs::path& folder, const std::string& name, const at::Tensor& clean) {
  write_audio(folder / "clean" / (name + ".wav"), clean);
  write_audio(folder / "noisy" / (name + ".wav"),
              clean + hiss(static_cast<double>(clean.numel()) / 16000));
}

Words SpeechWithPython::with_pesq() {
  return set({"trainer.visualization.metrics=['WB_PESQ', 'NB_PESQ']",
              "trainer.args.pesq_python=" +
                  core::environment_variable("TRAINER_ORACLE_PYTHON").value_or("")});
}

}  // namespace trainer::test
