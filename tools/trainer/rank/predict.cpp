#include "tools/trainer/rank/predict.h"

#include <trainer/detail/folders.h>

#include "core/base/text.h"
#include "tools/common/prediction.h"
#include "tools/trainer/rank/prediction_table.h"

namespace trainer::cli {
namespace {

/// Each input, with its output's path less the extension.
std::map<fs::path, fs::path> list_inputs(const fs::path& input, const fs::path& output,
                                         const fs::path& subfolder, Log& log) {
  const auto stem_of = [&](fs::path name) {
    // "digits.idx.gz" is "digits", as "digits.idx" is.
    if (name.extension() == ".gz") {
      name.replace_extension();
    }
    return output / subfolder / name.replace_extension();
  };
  if (!fs::is_directory(input)) {
    return {{input, stem_of(input.filename())}};
  }
  std::map<fs::path, fs::path> inputs;
  const detail::FolderWalk walk(input);
  if (!walk.hidden.empty()) {
    log.warn("hidden files and folders are passed over: " + some_of(walk.hidden));
  }
  // Earlier results may lie inside the input's folder.
  const std::string results = fs::weakly_canonical(output) / "";
  const bool holds_results = !(fs::canonical(input) / "").string().starts_with(results);
  for (const fs::path file : walk.files) {
    if (!holds_results || !(fs::canonical(file.parent_path()) / "").string().starts_with(results)) {
      inputs[file] = stem_of(file.lexically_relative(input));
    }
  }
  return inputs;
}

std::vector<PredictionFiles> list_all_inputs(const Task& task, Log& log) {
  std::vector<PredictionFiles> all;
  // Several inputs keep what tells their paths apart, so that cat/1.png and dog/1.png both fit.
  const auto plain = [](const fs::path& path) {
    return (fs::absolute(path) / "").lexically_normal().parent_path();
  };
  const auto folder_of = [&](const fs::path& path) {
    return fs::is_directory(path) ? plain(path) : plain(path).parent_path();
  };
  fs::path common = folder_of(task.predict_inputs.front());
  for (const fs::path& input : task.predict_inputs) {
    while (*folder_of(input).lexically_relative(common).begin() == "..") {
      common = common.parent_path();
    }
  }
  for (const fs::path& input : task.predict_inputs) {
    const fs::path below = folder_of(input).lexically_relative(common);
    for (const auto& [file, stem] :
         list_inputs(input, task.predict_output, below == "." ? "" : below, log)) {
      all.push_back({.input = file, .output_stem = stem});
    }
  }
  return all;
}

}  // namespace

void predict_files(Task& task, const RankContext& rank, Session& session, RankStatus& status) {
  if (const auto& trainer = session.components().trainer;
      dynamic_cast<Predicts*>(trainer.component) == nullptr) {
    fail("{} cannot --predict: it does not implement trainer::Predicts", trainer.label.text);
  }
  session.start();
  const EvalMode eval_mode(session.components().models);
  std::vector<std::string> passed_over;
  std::vector<std::string> failures;
  if (!task.table) {
    task.table = std::make_shared<PredictionTable>(task.predict_output);
  }
  for (PredictionFiles& files : list_all_inputs(task, rank.log)) {
    const fs::path& input = files.input;
    files.add_row = [&](const Prediction::Row& row) { task.table->add_row(input, row); };
    try {
      if (!fs::is_regular_file(input)) {
        fail("it is not a file, or is a link to nothing");
      }
      if (task.predicted.contains(input) || predict_file(session, files)) {
        task.table->keep_rows();
        task.predicted.insert(input);
      } else {
        passed_over.push_back(input);
      }
    } catch (const ChannelsLastConflict&) {
      task.table->drop_rows();
      throw;
    } catch (const std::exception& error) {
      task.table->drop_rows();
      failures.push_back(fmt::format("{}: {}", input.string(), error.what()));
    }
  }
  const std::optional<fs::path> table = std::exchange(task.table, nullptr)->finish();
  session.finish();
  const std::int64_t done = std::ssize(task.predicted);
  if (done > 0) {
    rank.log.info(fmt::format(
        "wrote the results for {} to {}{}", counted(done, "file"), task.predict_output.string(),
        passed_over.empty() ? ""
                            : fmt::format("; passed over {} of other types", passed_over.size())));
    if (table) {
      rank.log.info("the table of all results: " + table->string());
    }
    if (!passed_over.empty()) {
      rank.log.warn("these files are of other types, and have no result: " + some_of(passed_over));
    }
  } else if (failures.empty()) {
    const Value& dataset = *prediction_slot(rank.settings()).config;
    fail("{} has nothing that [{}] {} can read",
         some_of({task.predict_inputs.begin(), task.predict_inputs.end()}), dataset.location,
         dataset.find("path")->text);
  }
  // With some results written, a bad file is a failure on the way, not a mistake found beforehand.
  status.training = done > 0;
  if (!failures.empty()) {
    throw Error(failures);
  }
}

}  // namespace trainer::cli
