#include <csignal>

#include "core/config/expand_path.h"
#include "core/log/run_folder.h"
#include "tests/support/end_to_end.h"
#include "tools/trainer/launch/network.h"

namespace trainer::test {
namespace {

/// Uneven shares, an unused branch and several buckets, for enough steps to show a fault.
Words work(const std::string& folder) {
  return Words{"-C", "base.toml", "-o", folder} +
         set({"train_dataset.args.size=25", "model.args={ branches = true, init = 'random' }",
              "trainer.train={ epochs = 3, bucket_cap_mb = 0.0002 }", "meta.timeout=60"});
}

std::string free_port() {
  cli::Address address;
  cli::listen_on(address);
  return std::to_string(address.port);
}

class Launchers : public WithPython {
 protected:
  void SetUp() override {}

  static void expect_as_with_own_spawn(const std::string& folder, const std::string& ranks,
                                       const Words& flags = {}) {
    fs::remove_all("own");
    ASSERT_EQ(trainer(work("own") + flags + Words{"-W", ranks}).status, 0);
    EXPECT_LT(largest_difference(weights(folder), weights("own")), 1e-6);
    EXPECT_EQ(summary(folder)["world_size"], std::stoi(ranks));
    EXPECT_EQ(metrics(folder, "validation").back()["samples"], 10);
  }

  /// Runs two commands side by side.
  static std::pair<Outcome, Outcome> both(const Words& first, const Words& second) {
    Process later(second);
    const Outcome outcome = Process(first).wait();
    return {outcome, later.wait()};
  }

  static Words node(int rank, const std::string& url, const Words& arguments,
                    const Words& environment = {}) {
    return command(arguments + Words{"--node-rank", std::to_string(rank), "--ranks-per-node", "2,1",
                                     "--dist-url", url},
                   environment);
  }

  std::string url_ = "tcp://127.0.0.1:" + free_port();
};

class Torchrun : public Launchers {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)

  static Outcome launch(const Words& options, const Words& arguments) {
    const fs::path python = core::environment_variable("TRAINER_ORACLE_PYTHON").value_or("");
    // Slurm's variables, as inside `srun torchrun`, must lose.
    return trainer(arguments, Words{"SLURM_STEP_NUM_TASKS=5", "SLURM_PROCID=4", python, "-m",
                                    "torch.distributed.run", "--no-python", "--nproc-per-node=2",
                                    "--master-addr=127.0.0.1", "--master-port=" + free_port()} +
                                  options);
  }
};

TEST_F(Torchrun, TrainsToTheWeightsOfOurOwnSpawn) {
  const Outcome outcome = launch({}, work("run"));
  ASSERT_EQ(outcome.status, 0) << outcome;
  expect_as_with_own_spawn("run", "2");
}

TEST_F(Torchrun, ARestartResumesButNeverInAnotherJobsFolder) {
  const Words flags = work("run") + fault("rank = 1, step = 7, action = 'kill', once = true");
  // On several nodes, each agent has its own count of restarts.
  const Outcome outcome =
      launch({"--max-restarts=1", "sh", "-c", R"(TORCHELASTIC_RESTART_COUNT=$RANK exec "$0" "$@")"},
             flags);
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, has("resuming from"));
  expect_as_with_own_spawn("run", "2");

  const std::string before = read("run/metrics.jsonl");
  EXPECT_THAT(launch({"--max-restarts=1"}, flags + set({"trainer.train.epochs=4"})).err,
              has("already holds a run"));
  EXPECT_EQ(read("run/metrics.jsonl"), before);
}

class Mpirun : public Launchers {
 protected:
  void SetUp() override {
    if (!fs::exists(TRAINER_MPIRUN) ||
        !fs::exists(build_folder() / "lib/trainer/backends/mpi.so")) {
      GTEST_SKIP() << "this build has no MPI";
    }
  }

  static Outcome launch(const Words& arguments, const Words& wrapper = {}) {
    return trainer(arguments, Words{TRAINER_MPIRUN, "--allow-run-as-root", "--oversubscribe",
                                    "--bind-to", "none", "-n", "2"} +
                                  wrapper);
  }
};

TEST_F(Mpirun, TrainsToTheWeightsOfOurOwnSpawnOnGlooAndOnMpi) {
  const Words flags = set({"model.args.batch_norm=true", "trainer.train.sync_batch_norm=true"});
  for (const std::string backend : {"gloo", "mpi"}) {
    const Outcome outcome =
        launch(work(backend) + flags + (backend == "mpi" ? Words{"-d", "mpi"} : Words{}));
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, has("joined by " + backend));
    expect_as_with_own_spawn(backend, "2", flags);
  }
}

TEST_F(Mpirun, RanksOnSeveralMachinesLearnTheAddressThroughMpi) {
  const Outcome outcome =
      launch(work("run"), {"env", "OMPI_COMM_WORLD_LOCAL_SIZE=1", "GLOO_SOCKET_IFNAME=lo"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  expect_as_with_own_spawn("run", "2");
}

TEST_F(Mpirun, AFailedRankEndsTheJobAndTheRunResumes) {
  const Words flags = work("run") + Words{"-d", "mpi"};
  const Outcome failed = launch(flags + fault("rank = 1, step = 7, action = 'throw'"));
  EXPECT_NE(failed.status, 0);
  EXPECT_THAT(failed.err, has("rank 1", "the probe struck"));
  ASSERT_EQ(launch(flags + Words{"-R"}).status, 0);
  expect_as_with_own_spawn("run", "2");
}

TEST_F(Mpirun, Sigusr2SavesAndStopsAndSigtermLeavesNoRunningStatus) {
  for (const int signal : {SIGUSR2, SIGTERM}) {
    const std::string folder = std::to_string(signal);
    Process job(command(work(folder) + set({"trainer.train.epochs=1000000",
                                            "trainer.train.save_checkpoint_interval=false",
                                            "validation_dataset=false"}),
                        {TRAINER_MPIRUN, "--allow-run-as-root", "--oversubscribe", "-n", "2"}));
    ASSERT_TRUE(eventually([&] { return core::has_content(folder + "/metrics.jsonl"); }));
    ::kill(job.pid(), signal);
    const Outcome outcome = job.wait();
    EXPECT_THAT(outcome.out, has("send SIGUSR2 to mpirun"));
    EXPECT_EQ(summary(folder)["status"], "interrupted") << outcome;
    EXPECT_TRUE(signal == SIGTERM || fs::exists(folder + "/checkpoints/latest")) << outcome;
  }
}

TEST_F(Launchers, KubeflowPodsTrainTogether) {
  const std::string port = "PET_MASTER_PORT=" + free_port();
  const auto pod = [&](const std::string& rank) {
    return command(work("run"), {"PET_NNODES=2", "PET_NPROC_PER_NODE=2", "PET_NODE_RANK=" + rank,
                                 "PET_MASTER_ADDR=127.0.0.1", port});
  };
  const auto [first, second] = both(pod("0"), pod("1"));
  ASSERT_EQ(first.status + second.status, 0) << first << second;
  expect_as_with_own_spawn("run", "4");
}

TEST_F(Launchers, SlurmTasksTrainTogetherAndStopTogether) {
  const std::string port = "MASTER_PORT=" + free_port();
  const auto task = [&](const std::string& rank, const Words& flags) {
    return command(work("run") + flags, {"SLURM_JOB_ID=1", "SLURM_STEP_NUM_TASKS=2",
                                         "SLURM_PROCID=" + rank, "SLURM_LOCALID=" + rank, port});
  };
  const Words preempted = fault("rank = 1, step = 5, action = 'sigterm'");
  const auto [first, second] = both(task("0", preempted), task("1", preempted));
  EXPECT_EQ(first.status, 128 + SIGTERM) << first;
  EXPECT_EQ(second.status, 128 + SIGTERM) << second;
  EXPECT_EQ(both(task("0", {"-R"}), task("1", {"-R"})).first.status, 0);
  expect_as_with_own_spawn("run", "2");
}

TEST_F(Launchers, UnequalNodesMeetThroughAFileEvenIfAnOldOneIsThere) {
  const std::string url = "file://" + fs::absolute("meet here").string();
  write("meet here", "my notes");
  EXPECT_THAT(Process(node(0, url, work("refused"))).wait().err, has("would be overwritten"));
  write("meet here", "trainer-rendezvous 127.0.0.1:" + free_port());
  const Words local = {"GLOO_SOCKET_IFNAME=lo"};
  const auto [first, second] =
      both(node(0, url, work("run"), local), node(1, url, work("run"), local));
  ASSERT_EQ(first.status + second.status, 0) << first << second;
  EXPECT_EQ(second.out + second.err, "");
  EXPECT_FALSE(fs::exists("meet here"));
  EXPECT_TRUE(fs::exists("run/logs/rank2.log"));
  expect_as_with_own_spawn("run", "3");
}

TEST_F(Launchers, NodesRestartTogether) {
  const Words flags = work("run") + fault("rank = 2, step = 7, action = 'kill', once = true") +
                      Words{"--max-restarts", "1"};
  const auto [first, second] = both(node(0, url_, flags), node(1, url_, flags));
  ASSERT_EQ(first.status + second.status, 0) << first << second;
  EXPECT_THAT(first.err, has("lost its connection to another rank"));
  EXPECT_THAT(second.err, has("rank 2 died"));
  expect_as_with_own_spawn("run", "3");
}

TEST_F(Launchers, NodesMustShareTheirConfig) {
  const auto [first, second] =
      both(node(0, url_, work("run")), node(1, url_, work("run") + set({"optimizer.lr=0.5"})));
  for (const Outcome& outcome : {first, second}) {
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, has("rank 2 was not started as rank 0 was",
                                 "optimizer.args.lr is 0.5, and on rank 0 0.1"));
  }
}

TEST_F(Launchers, NodesMustShareTheirPlugins) {
  std::string library = read(build_folder() / "tests/probe/probe.so");
  const std::size_t version = library.find("\nversion=", library.find("modules=probe"));
  ASSERT_NE(version, std::string::npos);
  library[version + 9] = '9';
  write("other/probe.so", library);
  const auto [first, second] =
      both(node(0, url_, work("run")), node(1, url_, work("run"), {"TRAINER_PLUGIN_PATH=other"}));
  EXPECT_EQ(first.status + second.status, 4);
  EXPECT_THAT(first.err, has("the plugin probe is \"9"));
}

TEST_F(Launchers, ANodeThatNeverComesIsWaitedForOnlyOnLoopback) {
  Process waiting(node(0, url_, work("run") + set({"meta.timeout=2"})));
  const cli::Address address = cli::Address::parse(url_.substr(6)).value();
  ASSERT_TRUE(eventually([&] { return cli::is_listening(address); }));
  // A socket on all interfaces would also answer at this other address of the machine.
  EXPECT_FALSE(cli::is_listening({.host = "127.0.0.2", .port = address.port}));
  EXPECT_THAT(waiting.wait().err, has("rank 0 is waiting for a rank elsewhere"));
}

TEST_F(Launchers, ABackendThatCannotServeSaysWhatToDo) {
  const Words on_cpu = set({"meta.device=cpu"});
  EXPECT_THAT(failure(2, "run", on_cpu + Words{"-d", "nccl", "-W", "2"}),
              has("-d nccl: ", "GPU", "-d gloo"));
  EXPECT_THAT(failure(2, "run", {"-d", "mpi", "-W", "2"}), has("mpirun"));
  EXPECT_THAT(Process(node(0, url_, work("run") + Words{"-d", "shm"})).wait().err,
              has("-d shm serves only"));
  EXPECT_THAT(failure(2, "run", on_cpu + Words{"--gpu", "1"}), has("there is no GPU 1"));
}

class Namespaces : public Launchers {
 protected:
  void SetUp() override {
    if (Process({"unshare", "--map-root-user", "--net", "sh", "-c",
                 "PATH=$PATH:/usr/sbin:/sbin; ip link add near type veth peer name far"})
            .wait()
            .status != 0) {
      GTEST_SKIP() << "it needs unshare, ip, and the right to make network namespaces";
    }
  }

  static Outcome on_two_nodes(const std::string& cut_when, const std::string& url,
                              const Words& arguments) {
    return trainer(arguments + Words{"--ranks-per-node", "2,1", "--dist-url", url},
                   {"unshare", "--map-root-user", "--net",
                    source_folder() / "tests/dist/two_nodes.sh", cut_when});
  }
};

TEST_F(Namespaces, CuttingTheLinkEndsBothNodesAndTheRunResumes) {
  const Words longer = set({"trainer.train={ epochs = 6, bucket_cap_mb = 25 }",
                            "trainer.validation.validation_interval=false"});
  const Outcome cut = on_two_nodes(
      "run/pause-10", "tcp://10.0.0.1:7000",
      work("run") + longer + set({"meta.timeout=5"}) + fault("step = 10, action = 'pause'"));
  const Json ending = Json::parse(cut.out);
  EXPECT_EQ(ending[0], 1) << cut;
  EXPECT_EQ(ending[1], 1) << cut;
  EXPECT_LE(ending[2], 8);
  EXPECT_THAT(cut.err, has("rank 0 is waiting for a rank elsewhere", "rank 2 is waiting"));

  const Outcome resumed = on_two_nodes("", "file://meeting", work("run") + longer + Words{"-R"});
  ASSERT_THAT(resumed.out, ::testing::StartsWith("[0, 0,")) << resumed;
  expect_as_with_own_spawn("run", "3", longer);
}

/// tools/slurm.sbatch, with stand-ins for Slurm's two commands.
TEST_F(Launchers, TheSlurmScriptRequeuesAfterASaveAndThenResumes) {
  for (const auto& [name, script] :
       {std::pair{"srun", R"(shift 2; [ -z "$CANCEL" ] || kill $PPID; "$@" || exit ${KILLED:-$?})"},
        {"scontrol", R"(echo "$*" >>requeued)"}}) {
    fs::permissions(write(fs::path("bin") / name, std::string("#!/bin/sh\n") + script),
                    fs::perms::owner_all);
  }
  const auto submit = [](const std::string& folder, const Words& variables) {
    const Words flags = Words{"base.toml", folder, "-P", "first"} +
                        set({"trainer.train.epochs=3"}) + fault("step = 4, action = 'sigterm'");
    return trainer(flags, variables + Words{"SLURM_JOB_ID=12", "PATH=bin:/usr/bin:/bin",
                                            source_folder() / "tools/slurm.sbatch"});
  };
  train("first");
  EXPECT_EQ(submit("cancelled", {"CANCEL=yes"}).status, 128 + SIGTERM);
  EXPECT_FALSE(fs::exists("requeued"));
  EXPECT_EQ(submit("run", {}).status, 128 + SIGTERM);
  EXPECT_EQ(read("requeued"), "requeue 12\n");
  EXPECT_EQ(submit("hurried", {"KILLED=137"}).status, 128 + SIGKILL);
  EXPECT_EQ(read("requeued"), "requeue 12\nrequeue 12\n");
  EXPECT_EQ(submit("run", {"SLURM_RESTART_COUNT=1"}).status, 0);
  train("whole", Words{"-P", "first"} + set({"trainer.train.epochs=3"}));
  EXPECT_EQ(largest_difference(weights("run"), weights("whole")), 0);
}

}  // namespace
}  // namespace trainer::test
