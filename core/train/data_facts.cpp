#include "core/train/data_facts.h"

#include <numeric>

#include "core/base/error_context.h"
#include "core/checkpoint/store.h"

namespace trainer::core {
namespace {

std::string fingerprint_of(const RankContext& rank, const DataSource& source) {
  const auto* dataset = dynamic_cast<const HasFingerprint*>(source.dataset);
  if (dataset == nullptr) {
    return "";
  }
  const std::vector<std::string> all =
      rank.group.all_gather_bytes(guarded(source.label, [&] { return dataset->fingerprint(); }));
  if (const auto other = std::ranges::find_if(all, [&](auto& text) { return text != all.front(); });
      other != all.end()) {
    rank.log.warn_once(fmt::format("{} has other data on rank {} than on rank 0", source.label.text,
                                   other - all.begin()));
  }
  // The text is a plugin's, and may be long or not UTF-8.
  return std::to_string(Checksum::of(all.front()).crc);
}

}  // namespace

ClassNames class_names_of(const DataSource& source) {
  const auto* dataset = dynamic_cast<const HasClasses*>(source.dataset);
  return dataset == nullptr ? ClassNames{}
                            : guarded(source.label, [&] { return dataset->class_names(); });
}

void set_preprocessing(const RankContext& rank, Dataset& dataset, const Label& label,
                       const std::string& fitted) {
  if (auto* preprocessor = dynamic_cast<Preprocesses*>(&dataset)) {
    guarded(label, [&] { preprocessor->set_preprocessing(fitted); });
  } else if (!fitted.empty()) {
    rank.log.warn_once(label.text +
                       " does not apply the training set's scaling and categories, so the results "
                       "are right only if its samples already have them");
  }
}

std::string fit_preprocessing(const RankContext& rank, const DataSource& training,
                              const RunFolder& resume_from) {
  const auto* preprocessor = dynamic_cast<const Preprocesses*>(training.dataset);
  if (preprocessor == nullptr) {
    return "";
  }
  std::string fitted = resume_from.exists() ? saved_data_info(rank, resume_from).preprocessing : "";
  if (fitted.empty()) {
    std::vector<std::int64_t> all(static_cast<std::size_t>(training.dataset_size));
    std::iota(all.begin(), all.end(), 0);
    fitted = guarded(training.label, [&] { return preprocessor->fit(all, ""); });
  }
  return rank.group.all_gather_bytes(fitted).front();
}

DataInfo saved_data_info(const RankContext& rank, const RunFolder& resume_from) {
  DataInfo info;
  if (rank.group.is_main() && resume_from.exists()) {
    // Damaged checkpoints are reported when the run is loaded.
    if (const auto newest = CheckpointStore(resume_from.checkpoints()).newest([](const auto&) {})) {
      info = newest->data_info();
    }
  } else if (const auto& path = rank.settings().meta.preloaded_model_path;
             rank.group.is_main() && path) {
    info = rank.weight_files.data_info(*path);
  }
  const Json first =
      rank.group.all_gather(Json::array({info.class_names, info.preprocessing, info.sizes}))
          .front();
  return {.class_names = first[0], .preprocessing = first[1], .sizes = first[2]};
}

void check_validation_classes(const RankContext& rank, const Components& components) {
  const DataSource& source = components.validation.value();
  const ClassNames own = class_names_of(source);
  // A set may lack the last classes, since that moves none of the others.
  ClassNames trained = components.data_info.class_names;
  const bool moved = ClassChanges(trained, own).has_moved;
  trained.resize(std::min(trained.size(), own.size()));
  const ClassChanges changes(trained, own);
  if (changes.text.empty()) {
    return;
  }
  const std::string problem =
      fmt::format("{} does not have the classes that the model {} trained for: {}",
                  source.label.text, components.training ? "is" : "was", changes.text);
  if (moved) {
    throw SharedError(problem + "\nnumber its classes as in training");
  }
  rank.log.warn_once(problem +
                     "\nthe scores are right only if these are the same classes under other names");
}

DataFingerprints fingerprints_of(const RankContext& rank, const Components& components) {
  DataFingerprints fingerprints;
  if (const auto& source = components.training) {
    fingerprints.training = fingerprint_of(rank, *source);
  }
  if (const auto& source = components.validation) {
    // A resume refuses a training set of another size, but takes any validation set.
    fingerprints.validation =
        fmt::format("{} {}", source->dataset_size, fingerprint_of(rank, *source));
  }
  return fingerprints;
}

}  // namespace trainer::core
