#include "tools/trainer/rank/step_timing.h"

#include <ATen/ATen.h>
#include <sys/utsname.h>

#include <set>

namespace trainer::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

/// The median time of an all-reduce that nothing else competes with.
double time_all_reduce(std::int64_t floats, const RankContext& rank) {
  constexpr int kRepetitions = 21;
  const at::Tensor values = at::zeros({floats}, at::device(rank.runtime.device));
  std::vector<double> times;
  for (int repetition = 0; repetition < kRepetitions; ++repetition) {
    const auto start = Clock::now();
    rank.group.all_reduce(values);
    values[0].item();  // This waits for a GPU.
    times.push_back(seconds_since(start));
    rank.monitor.report_progress();
  }
  std::ranges::sort(times);
  return times[kRepetitions / 2];
}

std::int64_t count_machines(const Group& group) {
  utsname machine{};
  ::uname(&machine);
  const std::vector<std::string> names = group.all_gather_bytes(std::data(machine.nodename));
  return std::ssize(std::set(names.begin(), names.end()));
}

double mean_over_ranks(double own, const Group& group) {
  double sum = 0;
  for (const Json& each : group.all_gather(own)) {
    sum += each.get<double>();
  }
  return sum / group.size();
}

}  // namespace

Json time_steps(std::int64_t steps, Session& session, const RankContext& rank,
                const RankStatus& status) {
  const auto take = [&](std::int64_t count) {
    for (std::int64_t step = 0; step < count; ++step) {
      session.step();
    }
    session.wait_for_step();
  };
  session.start();
  take(kWarmUpSteps);
  rank.group.barrier();
  const Throughput before = session.throughput();
  const Seconds waited_before = status.time_waiting();
  const auto start = Clock::now();
  take(steps);
  const double seconds = seconds_since(start);
  const Seconds for_ranks = status.time_waiting() - waited_before;
  const Seconds for_data = session.throughput().waited - before.waited;
  session.finish();

  std::int64_t gradient_bytes = 0;
  for (const auto& entry : session.components().models.trainable()) {
    gradient_bytes += static_cast<std::int64_t>(entry.second.nbytes());
  }
  const auto each_step = [&](double total) {
    return mean_over_ranks(total, rank.group) / static_cast<double>(steps);
  };
  Json result = {
      {"world_size", rank.group.size()},
      {"machines", count_machines(rank.group)},
      {"global_batch_size", session.components().training.value().sampler.global_batch},
      {"samples_per_step", static_cast<double>(session.throughput().samples - before.samples) /
                               static_cast<double>(steps)},
      {"step_seconds", each_step(seconds)},
      {"data_wait_seconds", each_step(for_data.count())},
      // A GPU waits for the others in its own time, which the host does not see.
      {"communication_seconds",
       rank.runtime.device.is_cpu() ? Json(each_step(for_ranks.count())) : Json()},
      {"gradient_bytes", gradient_bytes},
      {"all_reduce", Json::array()}};
  if (rank.group.size() > 1) {
    // The second size is large enough to show the bandwidth, however small the model is.
    for (const std::int64_t bytes : {std::int64_t{4}, std::int64_t{32} << 20U, gradient_bytes}) {
      const double own = time_all_reduce((bytes + 3) / 4, rank);
      result["all_reduce"].push_back(
          {{"bytes", bytes}, {"seconds", mean_over_ranks(own, rank.group)}});
    }
  }
  return result;
}

}  // namespace trainer::cli
