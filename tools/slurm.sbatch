#!/usr/bin/env bash
# sbatch [OPTIONS] tools/slurm.sbatch TRAINER CONFIG RUN_FOLDER [ARGS]
# One rank for each task. The run is saved when the job is pre-empted or nears its time limit, and
# goes on when the job is requeued. sbatch's own options override those below.
#SBATCH --job-name=trainer
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --signal=TERM@180
#SBATCH --open-mode=append
set -euo pipefail

if (($# < 3)); then
  echo "usage: sbatch tools/slurm.sbatch TRAINER CONFIG RUN_FOLDER [ARGS]" >&2
  exit 2
fi
run=$3
command=("$1" -C "$2" -o "$run")
shift 3
command+=("$@")
if ((${SLURM_RESTART_COUNT:-0} > 0)); then
  command+=(--resume-if-exists)
fi

# The warning before the time limit reaches only the ranks. When this shell gets a SIGTERM too,
# Slurm is ending the job: it was cancelled, or Slurm requeues it by itself. The trap also keeps
# the shell, and with it the job, alive until the ranks have saved.
ending=''
trap 'ending=yes' TERM
status=0
# srun does not inherit --cpus-per-task in every version of Slurm.
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${command[@]}" || status=$?
# Once one rank has left after the save, srun may kill those that are still leaving.
if ((status == 128 + 15 || status == 128 + 9)) && [[ -z $ending ]] && grep -qs '"status": "interrupted"' "$run/summary.json"; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
