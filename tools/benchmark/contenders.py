"""The contenders, and the command that starts each.

Nothing here imports PyTorch: a child's peak memory would start at this process's.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmark.readings import Reading, baseline_readings, trainer_readings
from benchmark.turns import Program
from benchmark.workloads import ENDLESS, WORKLOADS, loader_workers

# The rivals that are in memory together, beside trainer. "graphs" is trainer with meta.cuda_graphs.
HEATS = [
    ["graphs", "eager", "compiled"],
    ["preloaded-eager", "preloaded-compiled"],
    ["stock", "lightning"],
]
CONTENDERS = ["trainer", *(name for heat in HEATS for name in heat)]


@dataclass(frozen=True)
class Run:
    workload: str
    contender: str
    window: int
    device: str
    precision: str

    def is_ours(self) -> bool:
        return self.contender in ("trainer", "graphs")

    def samples_in_step(self) -> int:
        return WORKLOADS[self.workload].batch * WORKLOADS[self.workload].ranks


@dataclass(frozen=True)
class Bench:
    binary: Path
    folder: Path
    overrides: list[str]
    preload: str

    def command(self, run: Run) -> list[str]:
        workload = WORKLOADS[run.workload]
        if not run.is_ours():
            torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            launcher = [*torchrun, f"--nproc-per-node={workload.ranks}"] * (workload.ranks > 1)
            script = run.contender if run.contender in ("stock", "lightning") else "tuned"
            module = f"benchmark.baselines.{script}"
            return [sys.executable, *launcher, "-m", module, json.dumps(asdict(run)), self.preload]
        workers = f"train_dataset.dataloader.num_workers={loader_workers(run.device)}"
        settings = [
            f"meta.device={run.device}",
            f"meta.precision={run.precision}",
            "meta.tf32=true",
            f"meta.cuda_graphs={json.dumps(run.contender == 'graphs')}",
            f"train_dataset.dataloader.batch_size={workload.batch}",
            f"train_dataset.dataloader.pin_memory={json.dumps(run.device == 'cuda')}",
            *[workers] * workload.decodes,
            f"trainer.train.log_interval={run.window}",
            f"trainer.train.max_steps={ENDLESS}",
            *self.overrides,
        ]
        config = Path(__file__).parent / "configs" / f"{workload.task}.toml"
        return [
            *(str(self.binary), "-C", str(config), "-P", f"{workload.task}.pt"),
            *("-o", f"runs/{run.contender}", "-W", str(workload.ranks)),
            *(word for setting in settings for word in ("--set", setting)),
        ]

    def environment(self, run: Run) -> dict[str, str]:
        environment = dict(os.environ)
        if (ranks := WORKLOADS[run.workload].ranks) > 1:
            # torchrun would give each rank one thread, however many cores there are.
            share = max(1, len(os.sched_getaffinity(0)) // ranks)
            environment.setdefault("OMP_NUM_THREADS", str(share))
        return environment

    def start(self, run: Run) -> Program:
        output = self.folder / "runs" / run.contender
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        log = output.with_suffix(".log")
        return Program(self.command(run), self.folder, self.environment(run), log)

    def readings(self, run: Run) -> list[Reading]:
        output = self.folder / "runs" / run.contender
        if run.is_ours():
            return trainer_readings(output, run.window, run.samples_in_step())
        return baseline_readings(output)

    def execute(self, command: list[str]) -> tuple[str, int]:
        """Runs a command to its end. Returns its output, and its peak memory."""
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            output = process.stdout.read().decode(errors="replace") if process.stdout else ""
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"{output}error: status {process.returncode} from {' '.join(command)}")
        return output, usage.ru_maxrss * 1024

    def python(self, module: str, *arguments: str) -> str:
        return self.execute([sys.executable, "-m", f"benchmark.baselines.{module}", *arguments])[0]
