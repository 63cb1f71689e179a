#include "tools/trainer/launch/placement.h"

#include <unistd.h>

#include <charconv>
#include <numeric>

#include "core/base/text.h"

namespace trainer::cli {
namespace {

/// A launcher's variables.
class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(&environment) {}

  std::string text(const std::string& name) const { return (*environment_)(name).value_or(""); }
  bool has(const std::string& name) const { return !text(name).empty(); }

  int number(const std::string& name, int fallback = 0) const {
    const std::string value = text(name);
    int result = fallback;
    const auto parsed = std::from_chars(value.data(), value.data() + value.size(), result);
    if (!value.empty() &&
        (parsed.ec != std::errc() || parsed.ptr != value.data() + value.size() || result < 0)) {
      fail("the launcher's variable {} is \"{}\", and must be a whole number", name, value);
    }
    return result;
  }

  Placement one_rank(Launcher launcher, const char* rank, const char* size,
                     const char* local_rank) const {
    if (number(rank) >= number(size)) {
      fail("{} is {}, and must be less than {}, which is {}", rank, number(rank), size,
           number(size));
    }
    return {.launcher = launcher,
            .world_size = number(size),
            .first_rank = number(rank),
            .first_local_rank = number(local_rank, number(rank))};
  }

  /// MASTER_ADDR and MASTER_PORT, where they are set. All ranks derive the same port from `job`,
  /// below those that the system hands out.
  Address address(const std::string& host, const std::string& job) const {
    unsigned digest = 0;
    for (const char letter : job) {
      digest = ((digest * 131) + static_cast<unsigned char>(letter)) % 10007;
    }
    const int port = number("MASTER_PORT", 20000 + static_cast<int>(digest));
    if (port == 0 || port > UINT16_MAX) {
      fail("MASTER_PORT is {}, and must be from 1 to 65535", port);
    }
    return {.host = has("MASTER_ADDR") ? text("MASTER_ADDR") : host,
            .port = static_cast<std::uint16_t>(port)};
  }

 private:
  const Environment* environment_;
};

/// "gpu[08-11,15]-ib,cpu1" gives "gpu08-ib".
std::string first_slurm_host(const std::string& list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] == '[') {
      host += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
      at = std::min(list.find(']', at), list.size());
    } else {
      host += list[at];
    }
  }
  return host;
}

/// Whether this command was typed into the shell of `srun --pty` or salloc. The tasks of an srun
/// that is typed there inherit SLURM_PTY_PORT, but have no terminal.
bool is_in_slurm_shell(const Variables& variables) {
  const int task = variables.number("SLURM_TASK_PID");
  std::error_code ignored;
  const std::string input = fs::read_symlink(fmt::format("/proc/{}/fd/0", task), ignored);
  return variables.has("SLURM_PTY_PORT") && task != ::getpid() &&
         (task == 0 || input.starts_with("/dev/pts/") || ::isatty(STDIN_FILENO) != 0);
}

Placement from_pmi(const Variables& variables, const PlacementFlags& flags) {
  Placement placement =
      variables.one_rank(Launcher::kPmi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID");
  if (flags.dist_url.empty() && !variables.has("MASTER_ADDR") &&
      variables.number("MPI_LOCALNRANKS", 1) != placement.world_size) {
    fail(
        "the launcher has started {}, and has not said where rank 0 is\nset MASTER_ADDR to its "
        "host, or add --dist-url file:///a/shared/file",
        counted(placement.world_size, "rank"));
  }
  placement.rendezvous.address = variables.address(kLoopback, flags.command);
  return placement;
}

std::optional<Placement> from_launcher(const Variables& variables, const PlacementFlags& flags) {
  const bool has_url = !flags.dist_url.empty();
  if (variables.has("RANK") && variables.has("WORLD_SIZE")) {
    Placement placement =
        variables.one_rank(Launcher::kTorchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK");
    if (!has_url && placement.world_size > 1 && !variables.has("MASTER_ADDR")) {
      fail(
          "RANK and WORLD_SIZE are set, and MASTER_ADDR is not\nset it to rank 0's host, or unset "
          "the other two");
    }
    placement.rendezvous = {.via = variables.text("TORCHELASTIC_USE_AGENT_STORE") == "True"
                                       ? RendezvousConfig::Via::kTorchrun
                                       : RendezvousConfig::Via::kAddress,
                            .address = variables.address(kLoopback, "")};
    // Each torchrun makes a folder of its own for its attempts' error files.
    placement.job = fs::path(variables.text("TORCHELASTIC_ERROR_FILE"))
                        .parent_path()
                        .parent_path()
                        .parent_path();
    return placement;
  }
  if (variables.has("OMPI_COMM_WORLD_SIZE")) {
    Placement placement = variables.one_rank(Launcher::kMpirun, "OMPI_COMM_WORLD_RANK",
                                             "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK");
    const bool host_is_known =
        variables.has("MASTER_ADDR") ||
        variables.number("OMPI_COMM_WORLD_LOCAL_SIZE") == placement.world_size;
    placement.rendezvous = {
        .via = host_is_known ? RendezvousConfig::Via::kAddress : RendezvousConfig::Via::kBroadcast,
        .address = variables.address(kLoopback, variables.text("PMIX_NAMESPACE")),
        .broadcast_with = "mpi"};
    return placement;
  }
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is no step.
  const bool in_step = variables.has("SLURM_STEP_NUM_TASKS") && variables.has("SLURM_PROCID");
  // srun can set PMI's variables too. Only MPICH's and Intel's mpiexec count the local ranks.
  if (variables.has("PMI_RANK") && variables.has("PMI_SIZE") &&
      (!in_step || variables.has("MPI_LOCALNRANKS"))) {
    return from_pmi(variables, flags);
  }
  if (in_step && !is_in_slurm_shell(variables)) {
    Placement placement = variables.one_rank(Launcher::kSlurm, "SLURM_PROCID",
                                             "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");
    const bool one_node = variables.number("SLURM_STEP_NUM_NODES", 1) == 1;
    placement.rendezvous.address = variables.address(
        one_node ? kLoopback : first_slurm_host(variables.text("SLURM_STEP_NODELIST")),
        variables.text("SLURM_JOB_ID") + "." + variables.text("SLURM_STEP_ID"));
    return placement;
  }
  return std::nullopt;
}

Placement among_nodes(const PlacementFlags& flags, int node, int default_ranks) {
  if (flags.dist_url.empty()) {
    fail(
        "--node-rank needs --dist-url: tcp://HOST:PORT with the host of node 0, or "
        "file:///a/shared/file");
  }
  std::vector<int> counts = flags.ranks_per_node;
  if (counts.size() <= 1) {
    const int each = counts.empty() ? default_ranks : counts.front();
    if (!flags.world_size || *flags.world_size % each != 0) {
      fail(
          "with {} on each node, -W must give the ranks of all nodes together, a multiple of that\n"
          "or list each node's count, as in --ranks-per-node 2,1",
          counted(each, "rank"));
    }
    counts.assign(static_cast<std::size_t>(*flags.world_size / each), each);
  }
  const int total = std::reduce(counts.begin(), counts.end());
  if (flags.world_size.value_or(total) != total) {
    fail("--ranks-per-node adds up to {}, and -W is {}", total, flags.world_size.value_or(total));
  }
  if (node >= std::ssize(counts)) {
    fail("--node-rank is {}, and the run has {}, numbered from 0", node,
         counted(std::ssize(counts), "node"));
  }
  return {.launcher = Launcher::kNodes,
          .world_size = total,
          .first_rank = std::reduce(counts.begin(), counts.begin() + node),
          .ranks = counts.begin()[node],
          .rendezvous = RendezvousConfig::parse(flags.dist_url)};
}

/// Kubeflow starts one process in each pod, and describes the job in torchrun's PET_ variables. Its
/// RANK then counts pods. With one rank in each pod, that and its WORLD_SIZE are right as they are.
std::optional<Placement> from_kubeflow(const Variables& variables, PlacementFlags flags,
                                       int default_ranks) {
  const std::string nodes = variables.text("PET_NNODES");
  if (nodes.empty() || variables.has("LOCAL_RANK") || variables.text("WORLD_SIZE") == nodes) {
    return std::nullopt;
  }
  if (nodes != "1" && !variables.has("PET_NODE_RANK")) {
    fail(
        "PET_NNODES is {}, and PET_NODE_RANK is not set, as in an elastic job\nstart it as: "
        "torchrun --no-python trainer ...",
        nodes);
  }
  // The other values are "auto", "cpu" and "gpu".
  const std::string count = variables.text("PET_NPROC_PER_NODE");
  const int each = count.empty() || std::isalpha(static_cast<unsigned char>(count.front())) != 0
                       ? default_ranks
                       : std::max(variables.number("PET_NPROC_PER_NODE"), 1);
  if (nodes == "1") {
    const int ranks = flags.world_size.value_or(each);
    return Placement{.world_size = ranks, .ranks = ranks};
  }
  const auto either = [&](const std::string& name) {
    return variables.text(variables.has("PET_" + name) ? "PET_" + name : name);
  };
  if (flags.dist_url.empty()) {
    if (either("MASTER_ADDR").empty()) {
      fail("PET_NNODES is {}, and PET_MASTER_ADDR is not set\nset it to node 0's host", nodes);
    }
    const std::string port = either("MASTER_PORT");
    flags.dist_url =
        fmt::format("tcp://{}:{}", either("MASTER_ADDR"), port.empty() ? "29500" : port);
  }
  const int total = variables.number("PET_NNODES") * each;
  if (flags.world_size.value_or(total) != total) {
    fail("-W is {}, and the job is for {}; leave -W out", flags.world_size.value_or(0),
         counted(total, "rank"));
  }
  flags.world_size = total;
  flags.ranks_per_node = {each};
  return among_nodes(flags, variables.number("PET_NODE_RANK"), each);
}

}  // namespace

Placement place(const PlacementFlags& flags, int visible_gpus, const Environment& environment) {
  for (const int device : flags.devices) {
    if (device >= visible_gpus) {
      fail("there is no GPU {}: this run sees {}{}", device, counted(visible_gpus, "GPU"),
           visible_gpus > 0
               ? ", numbered from 0"
               : "\nit takes a GPU, a build with CUDA, and a meta.device other than \"cpu\"");
    }
  }
  const int gpus = flags.devices.empty() ? visible_gpus : static_cast<int>(flags.devices.size());
  const int default_ranks = flags.one_rank_by_default ? 1 : std::max(gpus, 1);
  if (flags.node_rank) {
    return among_nodes(flags, *flags.node_rank, default_ranks);
  }
  const Variables variables(environment);
  if (const auto pod = from_kubeflow(variables, flags, default_ranks)) {
    return *pod;
  }
  if (auto launched = from_launcher(variables, flags);
      // Slurm and mpirun are often asked for one task, only to get a machine.
      launched && (launched->world_size > 1 ||
                   (launched->launcher == Launcher::kTorchrun && !flags.world_size))) {
    if (flags.world_size.value_or(launched->world_size) != launched->world_size) {
      fail("-W is {}, and the launcher has started {}; leave -W out", flags.world_size.value_or(0),
           counted(launched->world_size, "rank"));
    }
    if (!flags.dist_url.empty()) {
      launched->rendezvous = RendezvousConfig::parse(flags.dist_url);
    }
    return *launched;
  }
  const int ranks = flags.world_size.value_or(default_ranks);
  return {.world_size = ranks,
          .ranks = ranks,
          .rendezvous = flags.dist_url.empty() ? RendezvousConfig{}
                                               : RendezvousConfig::parse(flags.dist_url)};
}

int choose_gpu(const std::vector<int>& devices, int visible_gpus, int local_rank) {
  return devices.empty() ? local_rank % visible_gpus
                         : devices[static_cast<std::size_t>(local_rank) % devices.size()];
}

}  // namespace trainer::cli
