#include "tools/trainer/rank/predict.h"

#include "core/base/text.h"
#include "core/train/prediction.h"

namespace trainer::cli {
namespace {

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

void predict_files(Task& task, const RankContext& rank, Session& session, RankStatus& status) {
  if (const auto& trainer = session.components().trainer;
      dynamic_cast<Predicts*>(trainer.component) == nullptr) {
    fail("{} cannot --predict: it does not implement trainer::Predicts", trainer.label.text);
  }
  session.start();
  const EvalMode eval_mode(session.components().models);
  std::int64_t passed_over = 0;
  std::vector<std::string> failures;
  for (const auto& [input, stem] : list_inputs(task.predict_input, task.predict_output)) {
    try {
      if (!fs::is_regular_file(input)) {
        fail("it is not a file; links to folders are not followed");
      }
      if (task.predicted.contains(input) || session.predict(input, stem)) {
        task.predicted.insert(input);
      } else {
        ++passed_over;
      }
    } catch (const ChannelsLastConflict&) {
      throw;
    } catch (const std::exception& error) {
      failures.push_back(fmt::format("{}: {}", input.string(), error.what()));
    }
  }
  session.finish();
  const std::int64_t done = std::ssize(task.predicted);
  if (done > 0) {
    rank.log.info(fmt::format(
        "wrote the results for {} to {}{}", counted(done, "file"), task.predict_output.string(),
        passed_over == 0 ? "" : fmt::format("; passed over {} of other types", passed_over)));
  } else if (failures.empty()) {
    const Value& dataset = *prediction_slot(rank.settings()).config;
    fail("{} has nothing that [{}] {} can read", task.predict_input.string(), dataset.location,
         dataset.find("path")->text);
  }
  // With some results written, a bad file is a failure on the way, not a mistake found beforehand.
  status.training = done > 0;
  if (!failures.empty()) {
    throw Error(failures);
  }
}

}  // namespace trainer::cli
