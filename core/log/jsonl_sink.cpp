#include "core/log/jsonl_sink.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <regex>

namespace trainer::core {
namespace {

/// Returns the path of metrics.jsonl.
fs::path rewind_metrics(const RunFolder& folder, const host::SinkOptions& options) {
  if (fs::exists(folder.metrics())) {
    const MappedFile lines(folder.metrics());
    // Back to a line's end, in case someone has edited the file.
    const std::size_t kept =
        lines.bytes().substr(0, options.size_to_keep(folder.metrics())).rfind('\n') + 1;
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

std::string json_line(Json start, const Scores& values) {
  for (const auto& [name, value] : values) {
    start.emplace(name, value);
  }
  return dump(start) + "\n";
}

}  // namespace

JsonlSink::JsonlSink(const host::SinkOptions& options)
    : folder_{options.run_folder},
      metrics_(rewind_metrics(folder_, options), O_WRONLY | O_CREAT | O_APPEND) {
  drop_sample_scores_after(folder_, options.step);
}

void JsonlSink::add_metrics(const host::MetricsRow& row) {
  Json line = {
      {"phase", row.phase}, {"step", row.step}, {"epoch", row.epoch}, {"samples", row.samples}};
  if (row.values.contains("loss")) {
    line["loss"] = row.values.at("loss");
  }
  metrics_.write(json_line(std::move(line), row.values));
}

void JsonlSink::add_sample_scores(std::int64_t step, const host::SampleScores& scores) {
  std::string text;
  for (const auto& [name, values] : scores) {
    text += json_line({{"name", name}}, values);
  }
  create_folder(folder_.scores());
  replace_file(folder_.scores() / fmt::format("step-{}.jsonl", step), text);
}

}  // namespace trainer::core
