#include "core/log/metrics_logger.h"

#include "tests/support/ranks.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using core::MetricsLogger;
using core::Seconds;
using ::testing::Pair;

TEST(MetricsLogger, ARowAveragesOverStepsAndRanks) {
  on_ranks(2, [](const core::Group& group) {
    const core::TrainState state{.step = 2, .offset = 8, .samples = 8};
    RecordingSink sink;
    MetricsLogger logger(group, state);
    logger.add_sink(sink);
    for (const double value : {1, 3}) {
      logger.log_scalar("own", value + (10 * group.rank()));
      logger.training_sums().add("loss/critic", 1, 1);
      logger.training_sums().add("loss/generator", 2, 1);
      logger.set_latest("lr", value);
      logger.count_step({.steps = 1, .samples = 4, .spent = Seconds(2), .waited = Seconds(1)}, 0,
                        9);
    }
    logger.log_training({"loss/critic", "loss/generator"});
    logger.log_training({});
    ASSERT_EQ(sink.rows.size(), 1);
    EXPECT_EQ(sink.rows[0].epoch, 1);
    EXPECT_THAT(sink.rows[0].values,
                ElementsAre(Pair("data_wait_seconds", 1), Pair("loss", 3), Pair("loss/critic", 1),
                            Pair("loss/generator", 2), Pair("lr", 3), Pair("own", 7),
                            Pair("samples_per_second", 2)));
    EXPECT_THAT(error_of([&] { logger.log_scalar("step", 1); }), has("another name"));
  });
}

TEST(MetricsLogger, WhatAnyRankLogsInAValidationReachesTheSinks) {
  on_ranks(2, [](const core::Group& group) {
    const core::TrainState state;
    RecordingSink sink;
    MetricsLogger logger(group, state);
    logger.add_sink(sink);
    MetricsLogger::Validation logged;
    logger.begin_validation(logged);
    logger.log_scalar("own", 1);
    logger.log_image("shared", at::full({1, 1}, group.is_main() ? 1.0 : 0.0));
    logger.log_image(c10::str("of ", group.rank()), at::full({3, 2, 4}, 0.2));
    logged.media.add_sample_scores(group.is_main() ? "b" : "a", {{"score", 1}});
    logger.end_validation();
    logger.publish(logged.media);

    EXPECT_TRUE(logger.training_sums().local().empty());
    EXPECT_EQ(sink.images.at("shared").item<int>(), 255);
    EXPECT_TRUE(sink.images.at("of 1").equal(at::full({3, 2, 4}, 51, at::kByte)));
    EXPECT_THAT(sink.samples, ElementsAre(Pair("a", ::testing::_), Pair("b", ::testing::_)));
  });
}

}  // namespace
}  // namespace trainer::test
