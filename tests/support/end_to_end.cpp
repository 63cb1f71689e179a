#include "tests/support/end_to_end.h"

#include <fstream>

#include "core/base/text.h"
#include "core/checkpoint/safetensors.h"
#include "core/config/expand_path.h"
#include "core/log/media_log.h"
#include "plugins/runtime/tensorboard/media.h"
#include "tools/common/weights/weights.h"

namespace trainer::test {

Words set(const Words& assignments) {
  Words flags;
  for (const std::string& assignment : assignments) {
    flags.insert(flags.end(), {"--set", assignment});
  }
  return flags;
}

Words fault(const std::string& args, const std::string& name) {
  return set({"callbacks." + name + "={ path = 'probe.Fault', args = { " + args + " } }"});
}

Words gan() {
  return set(
      {"model=false", "optimizer=false", "validation_dataset=false", "trainer.path=probe.Gan",
       "train_dataset.args.target=real", "models.generator.path=probe.Net",
       "models.critic={ path = 'probe.Net', args = { inputs = 3, outputs = [1] } }",
       "optimizers.generator.lr=0.01",
       "optimizers.critic={ path = 'std.SGD', args.lr = 0.1, clip_grad_norm_value = 0.05 }"});
}

std::vector<Json> read_lines(const fs::path& file) {
  std::vector<Json> lines;
  for (const std::string& line : core::split(read(file), '\n')) {
    lines.push_back(Json::parse(line));
  }
  return lines;
}

std::vector<Json> metrics(const fs::path& run, const std::string& phase) {
  std::vector<Json> lines = read_lines(run / "metrics.jsonl");
  std::erase_if(lines, [&](const Json& line) { return line.at("phase") != phase; });
  return lines;
}

std::vector<double> column(const std::vector<Json>& lines, const std::string& key) {
  std::vector<double> values;
  values.reserve(lines.size());
  for (const Json& line : lines) {
    values.push_back(line.at(key));
  }
  return values;
}

Json summary(const fs::path& run) { return Json::parse(read(run / "summary.json")); }

TensorMap weights(const fs::path& path) { return cli::read_weights(path).back().tensors; }

void write_weights(const fs::path& file, const TensorMap& tensors) {
  std::ofstream out(file, std::ios::binary);
  core::write_safetensors(tensors, [&](std::string_view piece) { out << piece; });
}

double relative_error(const at::Tensor& ours, const at::Tensor& theirs) {
  EXPECT_EQ(ours.sizes(), theirs.sizes());
  return (ours - theirs).abs().max().item<double>() / theirs.abs().max().item<double>();
}

double largest_difference(const TensorMap& first, const TensorMap& second) {
  EXPECT_EQ(first.size(), second.size());
  EXPECT_FALSE(first.empty());
  double largest = 0;
  for (const auto& [name, tensor] : first) {
    const auto difference =
        (tensor.to(at::kDouble) - second.at(name).to(at::kDouble)).abs().max().item<double>();
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

Words tap(const std::string& loss_path) {
  return set({"loss_function={ inherit = false, path = 'probe.Tap', args.loss.path = '" +
              loss_path + "' }"});
}

TensorMap tapped(const fs::path& run, int step) {
  return weights(run / c10::str("tap-", step, ".pt"));
}

std::string png_of(const at::Tensor& image) {
  return tensorboard::encode_png(core::to_image_bytes(image));
}

std::string recipe(const std::string& name) {
  return source_folder() / "configs/train" / (name + ".toml");
}

Words checkpoints(const fs::path& run) {
  Words names;
  for (const auto& entry : fs::directory_iterator(run / "checkpoints")) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

EndToEnd::EndToEnd() {
  write("base.toml", R"([train_dataset]
path = "probe.Points"
dataloader.global_batch_size = 8

[validation_dataset]
path = "probe.Points"
args.size = 10
dataloader.batch_size = 4

[model]
path = "probe.Net"

[loss_function]
path = "std.cross_entropy"

[optimizer]
path = "std.SGD"
args.lr = 0.1

[trainer.train]
log_interval = 1
)");
}

Words EndToEnd::surroundings() {
  // One thread, since tests run side by side; and on the CPU, whatever the machine has.
  return Words{"-u",
               "LD_LIBRARY_PATH",
               "OMP_NUM_THREADS=1",
               "CUDA_VISIBLE_DEVICES=",
               "XDG_DATA_HOME=" + fs::absolute("data home").string(),
               "TRAINER_PLUGIN_PATH=" + (build_folder() / "tests/probe").string()};
}

Words EndToEnd::command(const Words& arguments, const Words& environment) {
  return surroundings() + environment + Words{build_folder() / "bin/trainer"} + arguments;
}

Outcome EndToEnd::script(const std::string& text, const Words& environment) {
  const std::string path = "PATH=" + (build_folder() / "bin").string() + ":/usr/bin:/bin";
  return Process(surroundings() + Words{path} + environment +
                 Words{"bash", "-euo", "pipefail", "-c", text})
      .wait();
}

Outcome EndToEnd::trainer(const Words& arguments, const Words& environment) {
  return Process(command(arguments, environment)).wait();
}

Outcome EndToEnd::attempt(const std::string& folder, const Words& arguments) {
  return trainer(Words{"-C", "base.toml", "-o", folder} + arguments);
}

Outcome EndToEnd::train(const std::string& folder, const Words& arguments) {
  Outcome outcome = attempt(folder, arguments);
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome;
}

std::string EndToEnd::failure(int status, const std::string& folder, const Words& arguments) {
  const Outcome outcome = attempt(folder, arguments);
  EXPECT_EQ(outcome.status, status) << outcome;
  return outcome.err;
}

double EndToEnd::peak_mb_of(const Words& arguments, int status) {
  const Words measure{build_folder() / "tests/peak_memory", "peak_mb", "env"};
  const Outcome outcome = Process(measure + command(arguments)).wait();
  EXPECT_EQ(outcome.status, status) << outcome;
  return std::stod(read("peak_mb"));
}

double EndToEnd::training_peak_mb(const std::string& folder, const Words& arguments, int status) {
  return peak_mb_of(Words{"-C", "base.toml", "-o", folder} + arguments, status);
}

void WithPython::SetUp() {
  if (!core::environment_variable("TRAINER_ORACLE_PYTHON")) {
    GTEST_SKIP() << "TRAINER_ORACLE_PYTHON names no Python with PyTorch; tools/test sets it";
  }
}

std::string WithPython::interpreter() {
  return core::environment_variable("TRAINER_ORACLE_PYTHON").value_or("");
}

Words WithPython::with_python() {
  if (interpreter().empty()) {
    return {};
  }
  const fs::path folder = fs::absolute(".python");
  if (fs::create_directory(folder)) {
    fs::create_symlink(interpreter(), folder / "python");
    fs::create_symlink(interpreter(), folder / "python3");
  }
  return {fmt::format("PATH={}:{}:{}", folder.string(), (build_folder() / "bin").string(),
                      "/usr/bin:/bin"),
          "PYTHONPATH=" + (build_folder() / "share/trainer/python").string()};
}

Json WithPython::python(const std::string& script, const Words& arguments) {
  const Outcome outcome =
      Process(surroundings() + with_python() +
              Words{interpreter(), "-I", source_folder() / "tests/oracle" / script} + arguments)
          .wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  return Json::parse(outcome.out);
}

}  // namespace trainer::test
