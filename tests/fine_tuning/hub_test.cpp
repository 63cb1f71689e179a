#include "core/config/hub_name.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using AHubName = Sandbox;

TEST_F(AHubName, IsOnlyWhatCannotBeMeantAsAPath) {
  fs::create_directory("runs");
  for (const char* path :
       {"runs/none", "a/b.pt", "a/b/c", "./a", "/a/b", "a", "a/..", "a/b@../c", "a/b c"}) {
    EXPECT_FALSE(core::parse_hub_name(path)) << path;
  }
  EXPECT_EQ(core::to_string(core::parse_hub_name("timm/resnet18.a1_in1k").value()),
            "hf://timm/resnet18.a1_in1k");
  EXPECT_EQ(core::parse_hub_name("hf://runs/b@refs/pr/1").value().revision, "refs/pr/1");
  EXPECT_THAT(error_of([] { core::parse_hub_name("hf://a/b?c"); }), has("no hub name"));
}

/// acme/net on a local hub has the weights of a run of base.toml.
class Hub : public WithPython {
 protected:
  void SetUp() override {
    WithPython::SetUp();
    if (IsSkipped()) {
      return;
    }
    train("source");
    publish("net/main", "source");
    server_.emplace(Words{interpreter(), "-I", source_folder() / "tests/oracle/hub_server.py"});
    ASSERT_TRUE(eventually([] { return fs::exists("endpoint"); }));
  }

  static void publish(const std::string& branch, const fs::path& run) {
    write("hub/acme/" + branch + "/model.safetensors",
          read(run / "checkpoints/latest/model.safetensors"));
    write("hub/acme/" + branch + "/config.json", "{}");
  }

  static Words variables() {
    return {"HF_ENDPOINT=" + read("endpoint"),
            "HF_HOME=" + fs::absolute("home").string(),
            "HF_HUB_CACHE=" + fs::absolute("home/hub").string(),
            "HF_TOKEN=",
            "HF_HUB_OFFLINE=",
            "no_proxy=*"};
  }

  /// A run that does not change the weights.
  static Outcome start(const std::string& folder, const Words& flags, const Words& more = {}) {
    return trainer(Words{"-C", "base.toml", "-o", folder} + set({"optimizer.lr=0"}) + flags,
                   variables() + more);
  }

  static std::string refusal(const std::string& name, const Words& more = {}) {
    const Outcome outcome = start("refused", {"-P", name}, more);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_EQ(
        script(
            "find home -name '*.safetensors' -o -path '*/blobs/*' ! -name '*.incomplete' || true")
            .out,
        "");
    return outcome.err;
  }

  static std::vector<Json> downloads() {
    std::vector<Json> requests = read_lines("requests.jsonl");
    std::erase_if(requests, [](const Json& request) { return !request["cdn"]; });
    return requests;
  }

  void stop_server() { server_.reset(); }

 private:
  std::optional<Process> server_;
};

TEST_F(Hub, DownloadsOnceForAllRanksIntoTheCacheThatPythonReads) {
  const Outcome outcome = start("run", {"-P", "acme/renamed", "-W", "3"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(largest_difference(weights("run"), weights("source")), 0);
  EXPECT_EQ(downloads().size(), 1);
  const std::string commit = read("home/hub/models--acme--renamed/refs/main");
  EXPECT_THAT(read("run/config.toml"), has("hf://acme/renamed@" + commit));

  const std::string requests = read("requests.jsonl");
  EXPECT_EQ(start("again", set({"model.weights=acme/renamed"})).status, 0);
  EXPECT_EQ(largest_difference(weights("again"), weights("source")), 0);
  EXPECT_EQ(read("requests.jsonl"), requests);
  EXPECT_THAT(Process(variables() + Words{"HF_HUB_OFFLINE=1", interpreter(), "-Ic",
                                          "from huggingface_hub import hf_hub_download as get;"
                                          "print(get('acme/renamed', 'model.safetensors'))"})
                  .wait()
                  .out,
              has(commit + "/model.safetensors"));
}

TEST_F(Hub, TakesWhatPythonHasCachedWithoutANetwork) {
  Process(variables() +
          Words{interpreter(), "-Ic",
                "from huggingface_hub import hf_hub_download as get;"
                "get('acme/net', 'model.safetensors'); get('acme/net', 'config.json')"})
      .wait();
  const Outcome outcome = start("run", {"-P", "acme/net"}, {"HF_HUB_OFFLINE=1"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(largest_difference(weights("run"), weights("source")), 0);
}

TEST_F(Hub, ARunKeepsItsCommitWhenTheBranchMovesOn) {
  const Words named = set({"model.weights=acme/net"});
  start("run", named);
  const std::string commit = read("home/hub/models--acme--net/refs/main");
  train("newer", set({"optimizer.lr=0.5"}));
  publish("net/old", "source");
  publish("net/main", "newer");
  fs::remove_all("home");
  start("fresh", named);
  EXPECT_EQ(largest_difference(weights("fresh"), weights("newer")), 0);
  EXPECT_THAT(start("run", named + Words{"-R"}).out, has("@" + commit, "resuming"));
  EXPECT_THAT(start("run", set({"model.weights=acme/net@main"}) + Words{"-R"}).err,
              has("model.weights was", commit));
  start("old", {"-P", "acme/net@old"});
  EXPECT_EQ(largest_difference(weights("old"), weights("source")), 0);
}

TEST_F(Hub, ATrialKeepsItsCommitUnderAnyName) {
  train("newer", set({"optimizer.lr=0.5"}));
  publish("net/v1", "source");
  publish("net/v2", "newer");
  const auto sweep = [](const std::string& name) {
    return start("sweep", {"--sweep", "meta.seed=[1]", "-P", name});
  };
  ASSERT_EQ(sweep("acme/net@v1").status, 0);
  const std::string commit = read("home/hub/models--acme--net/refs/v1");
  for (const std::string& same : Words{"acme/net@v1", "acme/net", "acme/net@" + commit}) {
    EXPECT_THAT(sweep(same).out, has("0 to run")) << same;
  }
  for (const char* other : {"acme/net@v2", "acme/renamed@v1"}) {
    const Outcome outcome = sweep(other);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, has("has a run with other settings", commit, other));
  }
}

TEST_F(Hub, GetsTheShardsOfAnIndexAndNoFileOutsideTheModel) {
  fs::rename("hub/acme/net/main/model.safetensors", "hub/acme/net/main/part.safetensors");
  const fs::path index = "hub/acme/net/main/model.safetensors.index.json";
  write(index, R"({"weight_map": {"first.weight": "part.safetensors"}})");
  start("run", {"-P", "acme/net"});
  EXPECT_EQ(largest_difference(weights("run"), weights("source")), 0);
  fs::remove_all("home");
  write(index, R"({"weight_map": {"first.weight": "../part.safetensors"}})");
  EXPECT_THAT(start("other", {"-P", "acme/net"}).err, has("no file beside it"));
}

TEST_F(Hub, TheTokenReachesOnlyTheHub) {
  publish("gated/main", "source");
  EXPECT_THAT(refusal("acme/gated"), has("acme/gated", "is gated", "set HF_TOKEN"));
  EXPECT_THAT(refusal("acme/none", {"HF_TOKEN=hf_secret"}), Not(has("hf_secret")));
  const Outcome outcome = start("run", {"-P", "acme/gated", "-v"}, {"HF_TOKEN=hf_secret\n"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(downloads().at(0)["token"], nullptr);
  EXPECT_THAT(outcome.out + outcome.err, Not(has("hf_secret")));
  EXPECT_EQ(script("grep -r hf_secret run refused home").out, "");
}

TEST_F(Hub, SaysWhatIsWrongAndLeavesNoHalfFile) {
  EXPECT_THAT(refusal("acme/nett"), has("acme/nett is no file or folder", "no such model"));
  EXPECT_THAT(refusal("acme/net@v9"), has("no revision \"v9\""));
  EXPECT_THAT(refusal("acme/net", {"HF_HUB_OFFLINE=1"}), has("HF_HUB_OFFLINE", "not in the cache"));
  write("faults", "corrupt");
  EXPECT_THAT(refusal("acme/net"), has("does not match its checksum"));
  EXPECT_TRUE(fs::is_empty("home/hub/models--acme--net/blobs"));
  stop_server();
  EXPECT_THAT(refusal("acme/net"), has("cannot be reached", "HF_ENDPOINT"));
}

TEST_F(Hub, AServerThatLacksACommitDoesNotHideItFromLaterRuns) {
  start("first", {"-P", "acme/net"});
  const std::string name = "acme/net@" + read("home/hub/models--acme--net/refs/main");
  fs::remove_all("home");
  write("faults", "lost");
  EXPECT_THAT(refusal(name), has("no such model"));
  fs::remove("faults");
  const Outcome outcome = start("later", {"-P", name});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(largest_difference(weights("later"), weights("source")), 0);
}

TEST_F(Hub, ResumesABrokenDownload) {
  for (const char* later : {"flaky", "whole"}) {
    fs::remove_all("home");
    write("faults", "dead");
    EXPECT_THAT(refusal("acme/net"), has("broke off after 100 bytes", "resume"));
    write("faults", later);
    fs::remove("requests.jsonl");
    start(later, {"-P", "acme/net"});
    EXPECT_EQ(downloads().at(0)["range"], "bytes=100-");
    EXPECT_EQ(largest_difference(weights(later), weights("source")), 0);
  }
}

}  // namespace
}  // namespace trainer::test
