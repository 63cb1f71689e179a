// What needs no real server. tools_test.cpp beside this has the tests against one.

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/base/file.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// A port on the loopback address that refuses connections, or accepts them and never answers.
class MutePort {
 public:
  explicit MutePort(bool listens) : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address_;
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    EXPECT_EQ(::bind(socket_.get(), address, size), 0);
    ::getsockname(socket_.get(), address, &size);
    if (listens) {
      ::listen(socket_.get(), 8);
    }
  }

  std::string host() const { return c10::str("127.0.0.1:", ntohs(address_.sin_port)); }

  /// What the next client has sent, or nothing if there is none.
  std::string request() const {
    if (pollfd waiting{.fd = socket_.get(), .events = POLLIN, .revents = 0};
        ::poll(&waiting, 1, 0) == 0) {
      return "";
    }
    const core::Descriptor client(::accept(socket_.get(), nullptr, nullptr));
    std::string text(4096, '\0');
    text.resize(static_cast<std::size_t>(
        std::max(::recv(client.get(), text.data(), text.size(), 0), ssize_t{0})));
    return text;
  }

 private:
  core::Descriptor socket_;
  sockaddr_in address_{};
};

class MLflow : public EndToEnd {
 protected:
  static Outcome tracked(const std::string& folder, const Words& variables,
                         const Words& flags = {}) {
    const Words clean = {"MLFLOW_TRACKING_URI=", "MLFLOW_TRACKING_USERNAME=",
                         "MLFLOW_TRACKING_TOKEN=", "MLFLOW_EXPERIMENT_NAME=", "no_proxy=127.0.0.1"};
    return trainer(Words{"-C", "base.toml", "-o", folder} +
                       set({"callbacks.mlflow.path=track.MLflow"}) + flags,
                   clean + variables);
  }

  static void expect_no_secret(const Outcome& outcome) {
    EXPECT_THAT(outcome.out + outcome.err, Not(has("hunter2")));
    EXPECT_EQ(script("grep -r hunter2 .").status, 1);
  }
};

TEST_F(MLflow, ADeadServerCostsAWarning) {
  const MutePort dead(/*listens=*/false);
  const Outcome outcome =
      tracked("run", {"MLFLOW_TRACKING_URI=http://ann:hunter2@" + dead.host() + "/"}, {"-W", "2"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_LT(outcome.seconds, 8);
  EXPECT_THAT(outcome.err,
              has("http://" + dead.host() + " does not have all of this run", "with -R"));
  train("untracked", {"-W", "2"});
  EXPECT_EQ(largest_difference(weights("run"), weights("untracked")), 0);
  expect_no_secret(outcome);
}

TEST_F(MLflow, AServerThatHangsGetsTheCredentialsAndOnlyTheFinalWait) {
  const MutePort server(/*listens=*/true);
  const std::string uri = "MLFLOW_TRACKING_URI=http://" + server.host();
  const Words wait = set({"callbacks.mlflow.args={ final_wait = 0.5, experiment = 'a&b c' }"});
  const Outcome basic = tracked(
      "basic", {uri, "MLFLOW_TRACKING_USERNAME=ann", "MLFLOW_TRACKING_PASSWORD=hunter2"}, wait);
  EXPECT_EQ(basic.status, 0) << basic;
  EXPECT_LT(basic.seconds, 8);
  EXPECT_THAT(server.request(), has("get-by-name?experiment_name=a%26b%20c ",
                                    "Authorization: Basic YW5uOmh1bnRlcjI=\r"));
  expect_no_secret(basic);
  while (!server.request().empty()) {
  }
  const Outcome bearer =
      tracked("bearer", {uri, "MLFLOW_TRACKING_TOKEN=hunter2\n"}, wait + Words{"-v"});
  EXPECT_THAT(server.request(), has("Authorization: Bearer hunter2\r"));
  expect_no_secret(bearer);
}

TEST_F(MLflow, MistakesAreRefusedBeforeTrainingAndADryRunSendsNothing) {
  const MutePort server(/*listens=*/true);
  const Outcome in_config =
      tracked("run", {}, set({"callbacks.mlflow.args.uri=http://ann:hunter2@" + server.host()}));
  EXPECT_EQ(in_config.status, 2);
  EXPECT_THAT(in_config.err, has("MLFLOW_TRACKING_PASSWORD"));
  expect_no_secret(in_config);
  EXPECT_THAT(tracked("run", {}).err, has("set MLFLOW_TRACKING_URI"));
  const Outcome database =
      tracked("run", {"MLFLOW_TRACKING_URI=postgresql://ann:hunter2@" + server.host()});
  EXPECT_THAT(database.err, has("mlflow server"));
  expect_no_secret(database);
  expect_no_secret(tracked(
      "run", {"MLFLOW_TRACKING_URI=http://" + server.host() + "/hunter2@" + server.host()}));
  EXPECT_EQ(tracked("run", {"MLFLOW_TRACKING_URI=http://" + server.host()}, {"--dry-run"}).status,
            0);
  EXPECT_EQ(server.request(), "");
}

TEST_F(MLflow, ScoringAndExportingARunNeedNoServer) {
  const MutePort dead(/*listens=*/false);
  tracked("run", {"MLFLOW_TRACKING_URI=http://" + dead.host()});
  const Outcome outcome = trainer({"-P", "run", "-V"}, {"MLFLOW_TRACKING_URI="});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

}  // namespace
}  // namespace trainer::test
