#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Scaling : public WithPython {
 protected:
  static Outcome study(const fs::path& program, const Words& arguments) {
    return Process(surroundings() +
                   Words{"PYTHONDONTWRITEBYTECODE=1",
                         "PYTHONPATH=" + (source_folder() / "tools").string(), interpreter(), "-m",
                         "scaling", program, "--quick"} +
                   arguments)
        .wait();
  }
};

TEST_F(Scaling, TimeStepsCountsTheWaitForASlowRank) {
  for (const std::string backend : {"shm", "gloo"}) {
    // Rank 1 loses 0.4 s in one of the 4 timed steps, and rank 0 waits for it.
    const Outcome outcome =
        trainer(Words{"-C", "base.toml", "--time-steps", "4", "-W", "2", "-d", backend} +
                fault("rank = 1, step = 7, action = 'sleep'"));
    ASSERT_EQ(outcome.status, 0) << outcome;
    const Json timing = Json::parse(outcome.out.substr(outcome.out.find('{')));
    EXPECT_EQ(timing["backend"], backend);
    EXPECT_EQ(timing["samples_per_step"], 8);
    EXPECT_GE(timing["step_seconds"], 0.1);
    EXPECT_GT(timing["communication_seconds"], 0.04);
    EXPECT_LT(timing["communication_seconds"], timing["step_seconds"].get<double>() - 0.045);
    EXPECT_EQ(timing["all_reduce"][2]["bytes"], timing["gradient_bytes"]);
    EXPECT_GT(timing["all_reduce"][1]["seconds"], timing["all_reduce"][0]["seconds"]);
  }
  EXPECT_FALSE(fs::exists("runs"));
}

TEST_F(Scaling, AStudyHasTablesAndAChart) {
  const Outcome outcome =
      study(build_folder() / "bin/trainer", {"-C", "base.toml", "--world-sizes", "2", "1"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              has("Weak scaling", "|     2 |           16 |", "| 1,024 |        8,192 |",
                  "Strong scaling", "|     8 |            8 |", "| measured ", "| projected",
                  "were not run", "on one machine"));
  EXPECT_THAT(outcome.out, Not(has("|    16 |            8 |")));
  EXPECT_THAT(read("scaling.svg"), has("weak, projection", "strong, measured", "</svg>"));
  EXPECT_THAT(study(build_folder() / "bin/trainer", {"-C", "none.toml"}).err,
              has("none.toml", "error: status 2"));
}

/// A made-up cluster: a step takes 2 ms and 0.1 ms for each sample, and then a ring all-reduce of
/// 4 MB with 10 microseconds a round and 1 GB/s.
TEST_F(Scaling, TheProjectionFindsAKnownClustersRates) {
  write("cluster", "#!" + interpreter() + R"py(
import json, re, sys
ranks = int(sys.argv[sys.argv.index("-W") + 1])
batch = int((re.findall(r"batch_size = (\d+)", " ".join(sys.argv)) or [2048])[0])
reduce = lambda size: 2 * (ranks - 1) * (1e-5 + size / ranks / 1e9)
print(json.dumps({
    "world_size": ranks, "machines": ranks, "backend": "gloo", "global_batch_size": batch,
    "samples_per_step": batch, "step_seconds": 2e-3 + 1e-4 * batch / ranks + reduce(4e6),
    "data_wait_seconds": 0, "communication_seconds": reduce(4e6), "gradient_bytes": 4000000,
    "all_reduce": [{"bytes": size, "seconds": reduce(size)} for size in (4, 2**25, 4000000)]}))
)py");
  fs::permissions("cluster", fs::perms::owner_all);
  const Outcome outcome = study("./cluster", {"--world-sizes", "1", "2", "6", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json found = Json::parse(outcome.out);
  const double reducing = 2 * 1023 * (1e-5 + (4e6 / 1024 / 1e9));
  for (const auto& [kind, samples] : {std::pair{"weak", 2048}, {"strong", 2}}) {
    const Json& last = found[kind].back();
    const double step = 2e-3 + (1e-4 * samples) + reducing;
    EXPECT_EQ(last["ranks"], 1024);
    EXPECT_TRUE(last["is_projected"] == true && found[kind][2]["is_projected"] == false);
    EXPECT_NEAR(last["samples_per_second"].get<double>() * step / (1024 * samples), 1, 1e-3);
    EXPECT_NEAR(last["communication_share"], reducing / step, 1e-3);
    EXPECT_NEAR(last["efficiency"], samples / step / (2048 / 0.2068), 1e-3);
  }
}

}  // namespace
}  // namespace trainer::test
