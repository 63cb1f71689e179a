#!/usr/bin/env bash
# Runs trainer under a real Slurm of one node, in namespaces of its own, with no other network.
set -euo pipefail
# shellcheck source=tools/lib/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/lib/environment.sh"

# Unpacks Debian's Slurm, and the libraries that this machine lacks, without installing them.
# conda-forge's build cannot load its own plugins.
unpack_slurm() {
  local folder=$1 package program
  local apt=(apt-get -qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o APT::Sandbox::User=root)
  mkdir -p "$folder"/{lists,archives}/partial
  "${apt[@]}" update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends slurmctld slurmd slurm-client
  for package in "$folder"/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
  # These links are otherwise made by the installation.
  for program in "$folder"/usr/sbin/*-wlm; do ln -sf "${program##*/}" "${program%-wlm}"; done
}

if [[ ${1:-} != --inside ]]; then
  if ((EUID != 0)) || ! have apt-get || ! unshare --net --uts --pid --fork --mount-proc true; then
    say "Skipping the tests under Slurm, which need Debian's tools, root and namespaces"
    exit 0
  fi
  use_preset "$(choose_preset)"
  (build "$(choose_preset)" product)
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  unpack_slurm "$work/slurm"
  # When its first process ends, so does everything in the namespace.
  PATH=$build_folder/bin:$PATH:/usr/sbin:/sbin \
    timeout --foreground --signal=KILL 600 unshare --net --uts --pid --kill-child --mount-proc "$0" --inside "$work"
  exit
fi

cd "$2"
# Slurm looks for its parts under /usr. Only this namespace sees the mount.
mount -t overlay overlay -o "lowerdir=$PWD/slurm/usr:/usr" /usr
hostname localhost
ip link set lo up
# Without an address that is no loopback, Slurm's name lookups find nothing.
ip address add 10.0.0.1/32 dev lo
export SLURM_CONF=$PWD/slurm.conf OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES=''
mkdir state spool
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
slurmctld -D >slurmctld.log 2>&1 &
controller=$!
slurmd -D >slurmd.log 2>&1 &
node=$!
trap '(($? == 0)) || tail -n 15 ./*.log ./*.out >&2' EXIT

# eventually COMMAND...
eventually() {
  local deadline=$((SECONDS + 120))
  while ((SECONDS < deadline)); do
    for daemon in "$controller" "$node"; do kill -0 "$daemon" || die "a daemon of Slurm has ended"; done
    "$@" 2>/dev/null && return
    sleep 0.1
  done
  die "waited in vain for: $*"
}
is_idle() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
is_queued() { [[ $(squeue --noheader --format=%t) == PD ]]; }
# has RUN KEY VALUE
has() { grep -q "\"$2\": $3,\?$" "$1/summary.json"; }
# expect RUN RANKS: the run has the weights that trainer's own ranks reach.
expect() {
  has "$1" world_size "$2" || die "$1 did not train on $2 ranks"
  cmp "$1/checkpoints/latest/model.safetensors" "own-$2/checkpoints/latest/model.safetensors"
  say "$1: passed"
}

cat >config.toml <<END
train_dataset = { path = "std.RandomData", args = { size = 4096, shape = [16] } }
model = { path = "vision.MLP", args = { in_features = 16, hidden = [8], dropout = 0.1 } }
loss_function.path = "std.cross_entropy"
trainer.train.max_steps = 3000
meta.timeout = 60
END
trainer -C config.toml -o own-1 >own.out
trainer -C config.toml -o own-2 -W 2 -d gloo >>own.out
eventually is_idle

srun -n 2 trainer -C config.toml -o srun >srun.out
expect srun 2
srun -n 2 --mpi=pmi2 trainer -C config.toml -o pmi2 >pmi2.out
expect pmi2 2

"$root/tools/bench" --scaling --quick --slurm --world-sizes 1 2 -C config.toml >scaling.out
(($(grep -cE '\| measured|over gloo on 2 ranks' scaling.out) == 5)) ||
  die "tools/bench --scaling has not timed its four runs under srun"
say "scaling: passed"

# script(1) gives srun the terminal that --pty needs.
cat >typed.sh <<END
[[ \$SLURM_PROCID == 0 ]] || exit 0
trainer -C config.toml -o typed </dev/null
srun --overlap -n 2 trainer -C config.toml -o typed-srun
END
script --quiet --return --command 'srun -n 2 --mpi=pmi2 --pty bash typed.sh' typed.out >/dev/null </dev/null
expect typed 1
expect typed-srun 2

# A cluster without GPUs refuses the script's request for them.
grep -v gpus-per-node "$root/tools/slurm.sbatch" >job.sbatch
job=$(sbatch --parsable --nodes=1 --ntasks-per-node=2 --cpus-per-task=1 job.sbatch trainer config.toml requeued)
eventually test -s requeued/metrics.jsonl
# As the warning before the time limit does, this reaches the ranks and not the script.
scancel --signal=TERM "$job.0"
eventually is_queued
has requeued status '"interrupted"' || die "the job was requeued without a saved run"
# This cuts Slurm's wait of two minutes. A job that starts in the second of its requeue is refused.
scontrol update JobId="$job" StartTime=now+2
eventually has requeued status '"completed"'
grep -q 'resuming from' "slurm-$job.out" || die "the requeued job started over"
expect requeued 2

# shellcheck disable=SC2016 # Each task has its own index.
sbatch --quiet --wait --array=0-1 --wrap 'trainer -C config.toml -o array --sweep "meta.seed=[5, 0]" --trial $SLURM_ARRAY_TASK_ID'
has array/seed=5 status '"completed"' || die "the job array has left out its first trial"
expect array/seed=0 1
