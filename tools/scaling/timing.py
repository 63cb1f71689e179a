"""Starts `trainer --time-steps` on some ranks, and reads what it has measured."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Timing:
    """Times are in seconds a step, as the mean over the ranks."""

    world_size: int
    machines: int
    backend: str
    global_batch_size: int
    samples_per_step: float
    step_seconds: float
    data_wait_seconds: float
    # None on GPUs, whose waiting the host does not see.
    communication_seconds: float | None
    gradient_bytes: int
    # From a size in bytes to the time of an all-reduce that runs alone. It is empty for one rank.
    all_reduce: dict[int, float]

    @classmethod
    def parse(cls, printed: dict[str, Any]) -> Self:
        times = {entry["bytes"]: entry["seconds"] for entry in printed["all_reduce"]}
        return cls(**printed | {"all_reduce": times})

    def rate(self) -> float:
        return self.samples_per_step / self.step_seconds

    def communication(self) -> float:
        if self.communication_seconds is not None:
            return self.communication_seconds
        return min(self.all_reduce.get(self.gradient_bytes, 0), self.step_seconds)

    def computation(self) -> float:
        return self.step_seconds - self.communication()


@dataclass(frozen=True)
class Launcher:
    """`srun` has srun's own arguments, or is None to start the ranks on this machine."""

    command: list[str]
    steps: int
    srun: list[str] | None
    threads: int

    def time(self, ranks: int, global_batch_size: int | None = None) -> Timing:
        command = [*self.command, "--time-steps", str(self.steps)]
        if global_batch_size is not None:
            batch = f"global_batch_size = {global_batch_size}, drop_last = true"
            command += ["--set", f"train_dataset.dataloader={{ {batch} }}"]
        environment = dict(os.environ)
        if self.srun is None:
            command += ["-W", str(ranks)]
            # With fewer ranks, each would otherwise get more cores.
            environment.setdefault("OMP_NUM_THREADS", str(self.threads))
        else:
            command = ["srun", f"--ntasks={ranks}", "--kill-on-bad-exit=1", *self.srun, *command]
        try:
            ended = subprocess.run(
                command, env=environment, stdout=subprocess.PIPE, errors="replace", check=False
            )
        except OSError as problem:
            sys.exit(f"error: cannot start {command[0]}: {problem.strerror}")
        results = [line for line in ended.stdout.splitlines() if line.startswith('{"world_size"')]
        if ended.returncode != 0 or not results:
            sys.exit(f"{ended.stdout}error: status {ended.returncode} from {shlex.join(command)}")
        timing = Timing.parse(json.loads(results[-1]))
        if timing.world_size != ranks:
            sys.exit(f"error: {shlex.join(command)} ran {timing.world_size} ranks, not {ranks}")
        return timing
