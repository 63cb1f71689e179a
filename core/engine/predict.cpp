#include "core/engine/predict.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/base/guard.h"
#include "core/base/text.h"
#include "core/checkpoint/safetensors.h"

namespace trainer::core {
namespace {

/// The rows of a safetensors file, so that any model can predict without a reader of its own.
class TensorRows : public Dataset {
 public:
  explicit TensorRows(const fs::path& file)
      : tensors_(parse_safetensors(MappedFile(file).bytes())) {
    for (const auto& entry : tensors_) {
      if (entry.second.dim() == 0 || entry.second.size(0) != tensors_.begin()->second.size(0)) {
        fail("its tensors must all have the samples as their first dimension");
      }
    }
  }

  std::int64_t size() const override {
    return tensors_.empty() ? 0 : tensors_.begin()->second.size(0);
  }

  Batch get(std::int64_t index, Random& /*random*/) const override {
    Batch sample;
    for (const auto& [name, tensor] : tensors_) {
      sample.set(name, tensor[index]);
    }
    return sample;
  }

 private:
  TensorMap tensors_;
};

/// One input. Its outputs get their real names only when all of them are complete.
class FileJob : public detail::PredictionHost {
 public:
  FileJob(const Run& run, const DatasetSlot& slot, const Part& reader, fs::path input,
          fs::path output_stem)
      : run_(&run),
        slot_(&slot),
        reader_(&reader),
        input_(std::move(input)),
        output_stem_(std::move(output_stem)) {}
  FileJob(const FileJob&) = delete;
  FileJob& operator=(const FileJob&) = delete;

  ~FileJob() override {
    for (const auto& output : drafts_) {
      ::unlink(output.second.c_str());
    }
  }

  /// Returns whether there was any output.
  bool commit() {
    for (const auto& [target, draft] : drafts_) {
      File(draft, O_RDONLY).sync();
      fs::rename(draft, target);
    }
    return !drafts_.empty();
  }

  const fs::path& input() const override { return input_; }

  fs::path output(std::string_view extension) override {
    const fs::path target = output_stem_.string() + std::string(extension);
    if (fs::exists(target)) {
      fail("{} already exists, from an earlier run or from an input with the same stem",
           target.string());
    }
    create_folder(target.parent_path());
    // The extension stays last, since some writers choose their format by it.
    return drafts_[target] = target.parent_path() / (".part." + target.filename().string());
  }

  bool for_each_batch(const std::function<void(const Batch&)>& use) override {
    std::shared_ptr<Dataset> dataset;
    if (reader_->definition->open != nullptr) {
      dataset =
          guarded(reader_->label, [&] { return reader_->definition->open(reader_->args, input_); });
    }
    if (!dataset && input_.extension() == ".safetensors") {
      dataset = std::make_shared<TensorRows>(input_);
    }
    if (!dataset) {
      return false;
    }
    const Source source{.dataset = dataset.get(),
                        .label = reader_->label,
                        .sampler = {.dataset_size = dataset->size(),
                                    .global_batch = slot_->dataloader.global_batch(1),
                                    .seed = run_->seed()},
                        .stream = Stream::kValidationSample,
                        .workers = slot_->dataloader.num_workers,
                        .device = run_->runtime.device};
    for (Loader loader(source, 0, 0); loader.remaining() > 0;) {
      use(loader.next().batch);
    }
    return true;
  }

 private:
  const Run* run_;
  const DatasetSlot* slot_;
  const Part* reader_;
  fs::path input_;
  fs::path output_stem_;
  std::map<fs::path, fs::path> drafts_;
};

/// Each input, with its output's path less the extension.
std::map<fs::path, fs::path> list_inputs(const fs::path& input, const fs::path& output) {
  const auto stem_of = [&](fs::path name) {
    // "digits.idx.gz" is "digits", as "digits.idx" is.
    if (name.extension() == ".gz") {
      name.replace_extension();
    }
    return output / name.replace_extension();
  };
  if (!fs::is_directory(input)) {
    return {{input, stem_of(input.filename())}};
  }
  std::map<fs::path, fs::path> inputs;
  for (fs::recursive_directory_iterator entry(input), end; entry != end; ++entry) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.') ||
        fs::equivalent(*entry, output, ignored)) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink() || entry->is_regular_file()) {
      inputs[entry->path()] = stem_of(entry->path().lexically_relative(input));
    }
  }
  return inputs;
}

}  // namespace

int predict(Run& run, Assembly& assembly) {
  auto* predictor = dynamic_cast<Predicts*>(assembly.trainer.component);
  if (predictor == nullptr) {
    fail("{} cannot --predict: it does not implement trainer::Predicts", assembly.trainer.label);
  }
  const Settings& settings = run.settings();
  const DatasetSlot& slot =
      settings.validation_dataset ? *settings.validation_dataset : settings.train_dataset;
  const Part& reader = assembly.declare(*slot.config);
  assembly.fire(Event::kStart);
  const Evaluating evaluating(assembly.models);

  std::int64_t done = 0;
  std::int64_t passed_over = 0;
  std::vector<std::string> failures;
  for (const auto& [input, stem] : list_inputs(run.task.predict_input, run.task.predict_output)) {
    try {
      if (!fs::is_regular_file(input)) {
        fail("it is not a file; links to folders are not followed");
      }
      FileJob job(run, slot, reader, input, stem);
      Prediction prediction(job);
      run.runtime.seed(run.seed());
      const Autocast autocast(run.runtime);
      guarded(assembly.trainer.label, [&] { predictor->predict(prediction); });
      ++(job.commit() ? done : passed_over);
    } catch (const std::exception& error) {
      failures.push_back(fmt::format("{}: {}", input.string(), error.what()));
    }
  }
  assembly.fire(Event::kEnd);
  if (done > 0) {
    run.log.info(fmt::format(
        "wrote the results for {} to {}{}", counted(done, "file"), run.task.predict_output.string(),
        passed_over == 0 ? "" : fmt::format("; passed over {} of other types", passed_over)));
  } else if (failures.empty()) {
    fail("{} has nothing that {} can read", run.task.predict_input.string(), reader.label);
  }
  // With some results written, a bad file is a failure on the way, not a mistake found beforehand.
  own_status().training = done > 0;
  if (!failures.empty()) {
    throw Error(failures);
  }
  return kExitDone;
}

}  // namespace trainer::core
