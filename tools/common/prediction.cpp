#include "tools/common/prediction.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/base/error_context.h"
#include "core/checkpoint/safetensors.h"
#include "core/train/data_facts.h"

namespace trainer::cli {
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
class FilePrediction : public detail::PredictionHost {
 public:
  FilePrediction(const RankContext& rank, const Components& components, ComponentFactory& factory,
                 const PredictionFiles& files)
      : rank_(&rank), components_(&components), factory_(&factory), files_(&files) {}
  FilePrediction(const FilePrediction&) = delete;
  FilePrediction& operator=(const FilePrediction&) = delete;

  ~FilePrediction() override {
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
    return has_rows_ || !drafts_.empty();
  }

  const fs::path& input() const override { return files_->input; }

  fs::path output(std::string_view extension) override {
    const fs::path target = files_->output_stem.string() + std::string(extension);
    if (fs::exists(target)) {
      fail("{} already exists, from an earlier run or from an input with the same stem",
           target.string());
    }
    create_folder(target.parent_path());
    // The extension stays last, since some writers choose their format by it.
    return drafts_[target] = target.parent_path() / (".part." + target.filename().string());
  }

  void add_row(const Prediction::Row& row) override {
    has_rows_ = true;
    files_->add_row(row);
  }

  bool for_each_batch(const std::function<void(const Batch&)>& use) override {
    const DatasetSlot& slot = prediction_slot(rank_->settings());
    const Label& label = factory_->reader(*slot.config).label;
    std::shared_ptr<Dataset> dataset = factory_->open(*slot.config, files_->input);
    if (!dataset && files_->input.extension() == ".safetensors") {
      dataset = std::make_shared<TensorRows>(files_->input);
    }
    if (!dataset) {
      return false;
    }
    set_preprocessing(*rank_, *dataset, label, components_->data_info.preprocessing);
    const LoaderSettings& loader_settings = slot.dataloader;
    const DataSource source{.dataset = dataset.get(),
                            .label = label,
                            .sampler = {.epoch_size = dataset->size(),
                                        .global_batch = loader_settings.global_batch(1),
                                        .seed = rank_->seed()},
                            .stream = Stream::kValidationSample,
                            .workers = loader_settings.num_workers,
                            .device = rank_->runtime.device};
    for (DataLoader loader(source, 0, 0); loader.remaining() > 0;) {
      use(loader.next().batch);
    }
    return true;
  }

 private:
  const RankContext* rank_;
  const Components* components_;
  ComponentFactory* factory_;
  const PredictionFiles* files_;
  bool has_rows_ = false;
  std::map<fs::path, fs::path> drafts_;
};

}  // namespace

const DatasetSlot& prediction_slot(const Settings& settings) {
  if (settings.validation_dataset) {
    return *settings.validation_dataset;
  }
  return settings.train_dataset;
}

bool predict_file(core::Session& session, const PredictionFiles& files) {
  const RankContext& rank = session.rank();
  Components& components = session.components();
  FilePrediction file(rank, components, session.factory(), files);
  Prediction prediction(file);
  const EvalMode eval_mode(components.models);
  rank.runtime.seed(rank.seed());
  const Autocast autocast(rank.runtime.device, rank.runtime.eval_precision);
  guarded(components.trainer.label,
          [&] { dynamic_cast<Predicts&>(*components.trainer.component).predict(prediction); });
  components.channels_last.check(rank.group);
  return file.commit();
}

}  // namespace trainer::cli
