#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using TensorBoard = WithPython;

TEST_F(TensorBoard, ItsOwnReaderFindsEachStepOnceAfterAResume) {
  const Words flags =
      Words{"-W", "2"} + set({"trainer.train.epochs=2", "callbacks.media.path=probe.Reporter",
                              "metrics.accuracy.path=std.Accuracy"});
  failure(1, "run", flags + fault("step = 6, action = 'kill'"));
  train("run", flags + Words{"-R"});
  const Json found = python("events.py", {"run/tensorboard"});

  for (const std::string tag :
       {"train/loss", "train/lr", "train/grad_norm", "train/samples_per_second",
        "train/data_wait_seconds", "validation/loss", "validation/accuracy"}) {
    const auto lines = metrics("run", tag.substr(0, tag.find('/')));
    const auto events = found["scalars"].at(tag).get<std::vector<Json>>();
    EXPECT_EQ(column(events, "step"), column(lines, "step")) << tag;
    EXPECT_THAT(
        column(events, "value"),
        ::testing::Pointwise(::testing::FloatEq(), column(lines, tag.substr(tag.find('/') + 1))));
  }
  EXPECT_THAT(column(found["scalars"]["train/loss"], "step"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(column(found["images"]["grey"], "step"), ElementsAre(3, 6));
  EXPECT_EQ(found["images"]["grey"][0]["pixels"], Json::parse("[[0, 128], [255, 255]]"));
  EXPECT_EQ(found["images"]["colour"][0], Json::parse(R"({"step": 3, "size": [2, 3], "pixels":
      [[[0, 6, 12], [1, 7, 13], [2, 8, 14]], [[3, 9, 15], [4, 10, 16], [5, 11, 17]]]})"));
  EXPECT_EQ(
      found["audio"]["sound"][1],
      Json::parse(
          R"({"step": 6, "rates": [8000, 8000], "frames": [[0, 32767], [16384, 8192], [-32767, 0]]})"));
}

using Profiler = EndToEnd;

TEST_F(Profiler, WritesAChromeTraceOfTheChosenSteps) {
  train("run", Words{"-W", "2"} + set({"trainer.train.epochs=3", "validation_dataset=false",
                                       "callbacks.profile={ path = 'std.Profiler', args = { "
                                       "first_step = 4, steps = 2, profile_memory = true } }"}));
  for (const std::string rank : {"0", "1"}) {
    const auto trace = nlohmann::json::parse(read("run/profile/step-4-rank" + rank + ".json"));
    const auto count = [&](const std::string& name) {
      return std::ranges::count_if(trace["traceEvents"],
                                   [&](const auto& event) { return event["name"] == name; });
    };
    EXPECT_EQ(count("aten::_fused_sgd_"), 2);
    EXPECT_GT(count("[memory]"), 0);
    // The loss, the stop requests and the unused parameters all travel with the gradients.
    EXPECT_EQ(count("c10d::allreduce_"), 2);
    EXPECT_EQ(count("c10d::allgather_"), 2);  // step 4's line of metrics.jsonl
  }
}

TEST_F(Profiler, ShowsTheReductionOverlappingTheBackwardPass) {
  train("run", Words{"-W", "2"} + set({"trainer.train.bucket_cap_mb=0.00001",
                                       "callbacks.profile={ path = 'std.Profiler', args = { "
                                       "first_step = 2, steps = 1 } }"}));
  std::map<std::string, double> first_start;
  const auto trace = nlohmann::json::parse(read("run/profile/step-2-rank0.json"));
  for (const auto& event : trace["traceEvents"]) {
    double& start = first_start.try_emplace(event["name"], INFINITY).first->second;
    start = std::min(start, event.value("ts", 0.0));
  }
  EXPECT_LT(first_start.at("c10d::allreduce_"), first_start.at("TanhBackward0"));
}

}  // namespace
}  // namespace trainer::test
