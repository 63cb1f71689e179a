#include "core/report/history.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <regex>

namespace trainer::core {
namespace {

std::vector<fs::path> event_files(const RunFolder& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder.tensorboard(), ignored)) {
    if (entry.path().extension() == ".trainer") {
      files.push_back(entry.path());
    }
  }
  return files;
}

std::string name_in(const RunFolder& folder, const fs::path& file) {
  return file.lexically_relative(folder.root).string();
}

/// Returns the path of metrics.jsonl.
fs::path rewind(const RunFolder& folder, const LogSizes& sizes) {
  const auto size_then = [&](const fs::path& file) {
    const auto found = sizes.find(name_in(folder, file));
    return found == sizes.end()
               ? 0
               : std::min(fs::file_size(file), static_cast<std::uintmax_t>(found->second));
  };
  for (const fs::path& file : event_files(folder)) {
    if (const auto size = size_then(file); size > 0) {
      fs::resize_file(file, size);
    } else {
      fs::remove(file);
    }
  }
  if (fs::exists(folder.metrics())) {
    const MappedFile lines(folder.metrics());
    // Back to a line's end, in case someone has edited the file.
    const std::size_t kept = lines.bytes().substr(0, size_then(folder.metrics())).rfind('\n') + 1;
    if (kept < lines.bytes().size()) {
      File(folder.log(0).replace_filename("dropped-metrics.jsonl"), O_WRONLY | O_CREAT | O_APPEND)
          .write(lines.bytes().substr(kept));
      fs::resize_file(folder.metrics(), kept);
    }
  }
  return folder.metrics();
}

void drop_sample_scores_after(const RunFolder& folder, std::int64_t step) {
  const std::regex pattern(R"(step-(\d{1,18})\.jsonl)");
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder.scores(), ignored)) {
    const std::string name = entry.path().filename();
    if (std::smatch match; std::regex_match(name, match, pattern) && std::stoll(match[1]) > step) {
      fs::remove(entry);
    }
  }
}

}  // namespace

History::History(RunFolder folder, std::int64_t step, const LogSizes& sizes)
    : folder_(std::move(folder)),
      metrics_(rewind(folder_, sizes), O_WRONLY | O_CREAT | O_APPEND),
      events_(folder_.tensorboard(), step) {
  drop_sample_scores_after(folder_, step);
}

void History::add_samples(std::int64_t step, const std::vector<Json>& lines) const {
  std::string text;
  for (const Json& line : lines) {
    text += dump(line) + "\n";
  }
  create_folder(folder_.scores());
  replace_file(folder_.scores() / fmt::format("step-{}.jsonl", step), text);
}

void History::add(const Moment& moment, const Scores& values) {
  Json line = {{"phase", moment.phase},
               {"step", moment.step},
               {"epoch", moment.epoch},
               {"samples", moment.samples}};
  if (values.contains("loss")) {
    line["loss"] = values.at("loss");
  }
  for (const auto& [name, value] : values) {
    line.emplace(name, value);
  }
  metrics_.write(dump(line) + "\n");
  events_.add_scalars(moment.step, moment.phase, values);
}

LogSizes History::sizes() const {
  std::vector<fs::path> files = event_files(folder_);
  files.push_back(folder_.metrics());
  LogSizes sizes;
  for (const fs::path& file : files) {
    // Someone clearing out logs must not end the run.
    std::error_code problem;
    if (const auto size = fs::file_size(file, problem); !problem) {
      sizes[name_in(folder_, file)] = static_cast<std::int64_t>(size);
    }
  }
  return sizes;
}

void sync_logs(const RunFolder& folder, const LogSizes& sizes) {
  for (const auto& entry : sizes) {
    if (fs::exists(folder.root / entry.first)) {
      File(folder.root / entry.first, O_RDONLY).sync();
    }
  }
}

}  // namespace trainer::core
