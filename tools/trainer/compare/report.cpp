#include "tools/trainer/compare/report.h"

#include <atomic>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <future>
#include <thread>

#include "core/base/text.h"
#include "core/log/run_folder.h"
#include "tools/trainer/compare/curves.h"
#include "tools/trainer/compare/logged_media.h"
#include "tools/trainer/rank/terminal.h"
#include "tools/trainer/report/page.h"

namespace trainer::cli {
namespace {

/// Of all curves together. They take at most about 4 MB, beside the 4.8 MB of plotly.js.
constexpr std::size_t kMaxPointsOnPage = 200'000;
constexpr std::size_t kMaxMediaBytes = 15'000'000;

/// The part of the page that comes from one run's long files.
struct RunDetails {
  Json curves = Json::object();
  std::map<std::string, LoggedMedia> media;
  std::vector<std::string> notes;
};

Json curve_json(const Curve& curve) {
  Json steps = Json::array();
  std::string values;
  for (const auto& [step, value] : curve.points()) {
    steps.push_back(std::llround(step));
    // As text, since a JSON library writes many more digits than a plot needs.
    values += fmt::format("{}{:.5g}", values.empty() ? "" : " ", value);
  }
  return {{"steps", steps}, {"values", values}, {"linesPerPoint", curve.lines_per_point()}};
}

RunDetails read_details(const fs::path& folder, std::size_t max_points) {
  RunDetails details;
  try {
    Curves curves = read_curves(RunFolder(folder).metrics());
    for (auto& [name, curve] : curves.by_name) {
      curve.reduce_to(std::max<std::size_t>(max_points / curves.by_name.size(), 4));
      details.curves[name] = curve_json(curve);
    }
    if (curves.damaged_lines > 0) {
      details.notes.push_back(fmt::format("the page leaves out {} of metrics.jsonl",
                                          counted(curves.damaged_lines, "damaged line")));
    }
    if (curves.has_more) {
      details.notes.push_back(
          fmt::format("the page has only {} of the run's curves", curves.by_name.size()));
    }
    details.media = find_logged_media(folder);
  } catch (const Error& error) {
    details.notes.emplace_back(error.what());
  }
  return details;
}

std::vector<RunDetails> read_all_details(const std::vector<ComparedRun>& runs) {
  constexpr unsigned kMaxThreads = 16;
  std::vector<RunDetails> details(runs.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> threads(
      std::clamp(std::thread::hardware_concurrency(), 1U, kMaxThreads));
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < runs.size(); index = next++) {
        details[index] = read_details(runs[index].folder, kMaxPointsOnPage / runs.size());
      }
    });
  }
  std::ranges::for_each(threads, &std::future<void>::get);
  return details;
}

std::string as_base64(const std::string& bytes) {
  namespace boost_iterators = boost::archive::iterators;
  using Letters = boost_iterators::base64_from_binary<
      boost_iterators::transform_width<std::string::const_iterator, 6, 8>>;
  return std::string(Letters(bytes.begin()), Letters(bytes.end()))
      .append((3 - (bytes.size() % 3)) % 3, '=');
}

/// Takes as many as fit into `room`, and lowers that.
Json media_json(RunDetails& details, std::size_t& room) {
  Json list = Json::array();
  for (const auto& [name, media] : details.media) {
    if (media.size <= room) {
      room -= media.size;
      list.push_back({{"name", name},
                      {"step", media.step},
                      {"isAudio", media.is_audio},
                      {"base64", as_base64(media.bytes())}});
    }
  }
  if (list.size() < details.media.size()) {
    details.notes.push_back(
        fmt::format("the page has room for {} of the run's {} pictures and sounds", list.size(),
                    details.media.size()));
  }
  return list;
}

Json run_json(const ComparedRun& run, const std::vector<std::string>& keys) {
  const auto number = [](const std::optional<double>& value) {
    return value ? Json(*value) : Json();
  };
  Json settings = Json::array();
  for (const std::string& key : keys) {
    const auto found = run.settings.find(key);
    settings.push_back(found == run.settings.end() ? Json() : Json(to_inline_toml(found->second)));
  }
  const auto description = run.settings.find("meta.description");
  return {{"name", run.name},
          {"description", description == run.settings.end() ? "" : description->second.text},
          {"status", run.status},
          {"error", run.error},
          {"monitor", run.monitor},
          {"best", number(run.best)},
          {"bestStep", number(run.best_step)},
          {"steps", number(run.steps)},
          {"ranks", number(run.world_size)},
          {"samplesPerSecond", number(run.samples_per_second)},
          {"settings", settings}};
}

}  // namespace

void write_report(const Comparison& comparison, const fs::path& file) {
  std::vector<RunDetails> all_details = read_all_details(comparison.runs);
  Json data = {{"keys", comparison.keys}, {"runs", Json::array()}, {"notes", Json::array()}};
  // The best runs come first, and so keep their media.
  std::size_t room = kMaxMediaBytes;
  for (std::size_t index = 0; index < all_details.size(); ++index) {
    RunDetails& details = all_details[index];
    Json run = run_json(comparison.runs[index], comparison.keys);
    run["curves"] = std::move(details.curves);
    run["media"] = media_json(details, room);
    data["runs"].push_back(std::move(run));
    for (const std::string& note : details.notes) {
      const std::string text = fmt::format("{}: {}", comparison.runs[index].name, note);
      print_warning(text);
      data["notes"].push_back(text);
    }
  }
  write_page("compare", data, file);
}

}  // namespace trainer::cli
