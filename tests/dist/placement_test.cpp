#include "tools/trainer/launch/placement.h"

#include <unistd.h>

#include <map>

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using cli::Launcher;
using cli::Placement;
using cli::PlacementFlags;
using Variables = std::map<std::string, std::string>;

Placement place(const Variables& variables, const PlacementFlags& flags = {}, int gpus = 0) {
  return cli::place(flags, gpus, [&](const std::string& name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

Variables operator+(Variables base, Variables more) {
  more.merge(base);
  return more;
}

/// From "output environment variables" in the manuals of sbatch and srun.
Variables slurm_batch() {
  return {{"SLURM_JOB_ID", "4711"},
          {"SLURM_NTASKS", "8"},
          {"SLURM_PROCID", "0"},
          {"SLURM_LOCALID", "0"},
          {"SLURM_JOB_NODELIST", "gpu[07-09]"}};
}
Variables slurm_step() {
  return slurm_batch() +
         Variables{{"SLURM_STEP_ID", "0"},        {"SLURM_STEP_NUM_TASKS", "8"},
                   {"SLURM_STEP_NUM_NODES", "2"}, {"SLURM_STEP_NODELIST", "gpu[08-09]"},
                   {"SLURM_PROCID", "7"},         {"SLURM_LOCALID", "3"}};
}

TEST(Placement, FollowsASlurmStep) {
  const Placement placement = place(slurm_step());
  EXPECT_EQ(placement.launcher, Launcher::kSlurm);
  EXPECT_EQ(placement.world_size, 8);
  EXPECT_EQ(placement.first_rank, 7);
  EXPECT_EQ(placement.ranks, 1);
  EXPECT_EQ(placement.first_local_rank, 3);
  const auto port = [](const Variables& changes) {
    return place(slurm_step() + changes).rendezvous.address.port;
  };
  EXPECT_EQ(port({{"SLURM_PROCID", "1"}}), port({}));
  EXPECT_NE(port({{"SLURM_STEP_ID", "1"}}), port({}));
  EXPECT_NE(port({{"SLURM_JOB_ID", "4712"}}), port({}));
  EXPECT_EQ(place(slurm_step() + Variables{{"MASTER_ADDR", "head"}, {"MASTER_PORT", "99"}})
                .rendezvous.address.to_string(),
            "head:99");
  EXPECT_EQ(place(slurm_step() + Variables{{"SLURM_STEP_NUM_NODES", "1"}}).rendezvous.address.host,
            "127.0.0.1");
}

TEST(Placement, FindsTheFirstHostOfASlurmList) {
  for (const auto& [list, host] : Variables{{"gpu[08-11,15],cpu1", "gpu08"},
                                            {"a-1,b[2-3]", "a-1"},
                                            {"rack[2,4]n[07-09]-ib", "rack2n07-ib"},
                                            {"n[5]", "n5"}}) {
    EXPECT_EQ(
        place(slurm_step() + Variables{{"SLURM_STEP_NODELIST", list}}).rendezvous.address.host,
        host);
  }
}

TEST(Placement, SpawnsByItselfInABatchScriptATerminalOrASingleTask) {
  PlacementFlags flags;
  flags.world_size = 3;
  for (const Variables& variables :
       {slurm_batch(), slurm_step() + Variables{{"SLURM_PTY_PORT", "1"}},
        slurm_step() + Variables{{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}}}) {
    EXPECT_EQ(place(variables, flags).launcher, Launcher::kOwn);
    EXPECT_EQ(place(variables, flags).ranks, 3);
  }
}

TEST(Placement, TorchrunsAndMpirunsVariablesWinOverSlurms) {
  const Variables mpirun =
      slurm_step() + Variables{{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "6"}};
  EXPECT_EQ(place(mpirun).first_rank, 2);
  const Placement placement = place(mpirun + Variables{{"RANK", "11"},
                                                       {"WORLD_SIZE", "16"},
                                                       {"LOCAL_RANK", "1"},
                                                       {"MASTER_ADDR", "head"}});
  EXPECT_EQ(placement.first_rank, 11);
  EXPECT_EQ(placement.world_size, 16);
  EXPECT_EQ(placement.first_local_rank, 1);
}

TEST(Placement, ChoosesGpusByLocalRank) {
  EXPECT_EQ(cli::choose_gpu({}, 1, 3), 0);
  EXPECT_EQ(cli::choose_gpu({}, 4, 3), 3);
  EXPECT_EQ(cli::choose_gpu({2, 3}, 4, 1), 3);
  PlacementFlags flags;
  EXPECT_EQ(place({}, flags, 4).ranks, 4);
  flags.devices = {2, 3};
  EXPECT_EQ(place({}, flags, 4).ranks, 2);
  EXPECT_THAT(error_of([&] { place({}, flags, 3); }), has("no GPU 3", "3 GPUs"));
}

TEST(Placement, CountsRanksOverNodes) {
  PlacementFlags flags;
  flags.node_rank = 2;
  flags.ranks_per_node = {2, 1, 4};
  const auto error = [&] { return error_of([&] { place({}, flags); }); };
  EXPECT_THAT(error(), has("needs --dist-url"));
  flags.dist_url = "tcp://[fd00::1]:70000";
  EXPECT_THAT(error(), has("tcp://HOST:PORT"));
  flags.dist_url = "tcp://[fd00::1]:7000";
  const Placement placement = place(slurm_step(), flags);
  EXPECT_THAT((std::array{placement.first_rank, placement.ranks, placement.world_size}),
              ElementsAre(3, 4, 7));
  EXPECT_EQ(placement.rendezvous.address.host, "fd00::1");
  flags.world_size = 6;
  EXPECT_THAT(error(), has("adds up to 7, and -W is 6"));
  flags.ranks_per_node = {2};
  EXPECT_EQ(place({}, flags).first_rank, 4);
  flags.ranks_per_node = {3};
  EXPECT_THAT(error(), has("--node-rank is 2", "2 nodes"));
  flags.ranks_per_node = {4};
  EXPECT_THAT(error(), has("a multiple"));
}

TEST(Placement, RefusesVariablesThatMakeNoSense) {
  const auto error = [](const Variables& variables) { return error_of([&] { place(variables); }); };
  EXPECT_THAT(error({{"RANK", "2"}, {"WORLD_SIZE", "2"}}),
              has("RANK is 2", "less than WORLD_SIZE"));
  EXPECT_THAT(error({{"RANK", "one"}, {"WORLD_SIZE", "2"}}), has("RANK is \"one\""));
  EXPECT_THAT(error({{"RANK", "1"}, {"WORLD_SIZE", "2"}}), has("MASTER_ADDR is not"));
}

TEST(Placement, FollowsPmiUnlessSlurmStartedTheTasks) {
  const Variables pmi = {{"PMI_RANK", "5"}, {"PMI_SIZE", "6"}};
  const Variables hydra = pmi + Variables{{"MPI_LOCALRANKID", "2"}, {"MPI_LOCALNRANKS", "3"}};
  EXPECT_THAT(error_of([&] { place(hydra); }), has("6 ranks", "MASTER_ADDR"));
  const Placement placement = place(slurm_step() + hydra + Variables{{"MASTER_ADDR", "head"}});
  EXPECT_THAT((std::array{placement.first_rank, placement.first_local_rank, placement.world_size}),
              ElementsAre(5, 2, 6));
  EXPECT_EQ(placement.rendezvous.address.host, "head");
  EXPECT_EQ(place(slurm_step() + pmi).launcher, Launcher::kSlurm);

  const auto port = [&](const std::string& command) {
    PlacementFlags flags;
    flags.command = command;
    return place(hydra + Variables{{"MPI_LOCALNRANKS", "6"}}, flags).rendezvous.address.port;
  };
  EXPECT_NE(port("-o first"), port("-o second"));
}

TEST(Placement, StartsAKubeflowPodsRanks) {
  const Variables pod = {{"PET_NNODES", "3"},
                         {"PET_NODE_RANK", "2"},
                         {"PET_NPROC_PER_NODE", "4"},
                         {"PET_MASTER_ADDR", "job-node-0"},
                         {"PET_MASTER_PORT", "23456"}};
  // A PyTorchJob also has these, and its RANK is that of the pod.
  const Variables job =
      pod + Variables{{"RANK", "2"}, {"WORLD_SIZE", "12"}, {"MASTER_ADDR", "job"}};
  for (const Variables& variables : {pod, job, pod + Variables{{"PET_NPROC_PER_NODE", "auto"}}}) {
    const Placement placement = place(variables, {}, /*gpus=*/4);
    EXPECT_THAT((std::array{placement.first_rank, placement.ranks, placement.world_size}),
                ElementsAre(8, 4, 12));
    EXPECT_EQ(placement.rendezvous.address.to_string(), "job-node-0:23456");
  }
  EXPECT_EQ(place(job + Variables{{"RANK", "9"}, {"LOCAL_RANK", "1"}}).first_rank, 9);
  EXPECT_EQ(place(job + Variables{{"WORLD_SIZE", "3"}, {"PET_NPROC_PER_NODE", "auto"}}).world_size,
            3);
  EXPECT_THAT(error_of([] { place({{"PET_NNODES", "1:4"}}); }), has("elastic", "torchrun"));
}

TEST(Placement, TellsATaskFromTheShellThatItWasTypedInto) {
  const Variables task = {{"SLURM_PTY_PORT", "1"}, {"SLURM_TASK_PID", std::to_string(::getpid())}};
  EXPECT_EQ(place(slurm_step() + task).world_size, 8);
}

}  // namespace
}  // namespace trainer::test
