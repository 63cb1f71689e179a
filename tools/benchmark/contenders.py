"""Runs one contender once, and measures it from outside.

Nothing here imports PyTorch: a child's peak memory would start at this process's.
"""

import itertools
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmark.workloads import WORKLOADS

BASELINE_MODULES = {
    "stock": "stock",
    "lightning": "lightning",
    "eager": "tuned",
    "compiled": "tuned",
}
# "graphs" is trainer with meta.cuda_graphs.
CONTENDERS = ["trainer", "graphs", *BASELINE_MODULES]


@dataclass(frozen=True)
class Run:
    workload: str
    contender: str
    window: int
    windows: int  # the first is the warm-up
    device: str
    precision: str


@dataclass(frozen=True)
class Measurement:
    rates: list[float]  # samples a second, in each window after the first
    losses: list[float]  # the mean of each window
    seconds_to_first_reading: float
    peak_bytes: int  # of the largest process


@dataclass(frozen=True)
class Bench:
    binary: Path
    folder: Path
    overrides: list[str]

    def command(self, run: Run) -> list[str]:
        workload = WORKLOADS[run.workload]
        if run.contender in BASELINE_MODULES:
            torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            launcher = [*torchrun, f"--nproc-per-node={workload.ranks}"] * (workload.ranks > 1)
            module = f"benchmark.baselines.{BASELINE_MODULES[run.contender]}"
            return [sys.executable, *launcher, "-m", module, json.dumps(asdict(run))]
        settings = [
            f"meta.device={run.device}",
            f"meta.precision={run.precision}",
            "meta.tf32=true",
            f"meta.cuda_graphs={json.dumps(run.contender == 'graphs')}",
            f"train_dataset.dataloader.batch_size={workload.batch}",
            f"train_dataset.dataloader.pin_memory={json.dumps(run.device == 'cuda')}",
            f"trainer.train.log_interval={run.window}",
            f"trainer.train.max_steps={run.window * run.windows}",
            *self.overrides,
        ]
        config = Path(__file__).parent / "configs" / f"{workload.task}.toml"
        return [
            *(str(self.binary), "-C", str(config), "-P", f"{workload.task}.pt", "-o", "run"),
            *("-W", str(workload.ranks)),
            *(word for setting in settings for word in ("--set", setting)),
        ]

    def execute(self, command: list[str], ranks: int = 1) -> tuple[str, int]:
        """Returns the command's output, and its peak memory."""
        environment = dict(os.environ)
        if ranks > 1:
            # torchrun would give each rank one thread, however many cores there are.
            share = max(1, len(os.sched_getaffinity(0)) // ranks)
            environment.setdefault("OMP_NUM_THREADS", str(share))
        with subprocess.Popen(
            command,
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            output = process.stdout.read().decode(errors="replace") if process.stdout else ""
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"{output}error: status {process.returncode} from {' '.join(command)}")
        return output, usage.ru_maxrss * 1024

    def python(self, module: str, *arguments: str) -> str:
        return self.execute([sys.executable, "-m", f"benchmark.baselines.{module}", *arguments])[0]

    def measure(self, run: Run) -> Measurement:
        output = self.folder / "run"
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        workload = WORKLOADS[run.workload]
        samples = run.window * workload.batch * workload.ranks
        started = time.time()
        printed, peak_bytes = self.execute(self.command(run), workload.ranks)
        if run.contender == "graphs" and ("was captured" not in printed or "without a" in printed):
            print(f"{printed}warning: {run.workload} did not run as a graph", file=sys.stderr)
        if run.contender not in BASELINE_MODULES:
            seen = json.loads((output / "summary.json").read_text())["samples"]
            if seen != samples * run.windows:
                sys.exit("error: --set must leave the batch size and the number of steps alone")
            readings = trainer_readings(output, run)
        else:
            readings = baseline_readings(output)
        if len(readings) != run.windows:
            sys.exit(f"error: {run} left {len(readings)} readings")
        times, losses = zip(*readings, strict=True)
        return Measurement(
            rates=[samples / (end - start) for start, end in itertools.pairwise(times)],
            losses=list(losses),
            seconds_to_first_reading=times[0] - started,
            peak_bytes=peak_bytes,
        )


def baseline_readings(folder: Path) -> list[tuple[float, float]]:
    lines = map(json.loads, (folder / "readings.jsonl").read_text().splitlines())
    return [(line["time"], line["loss"]) for line in lines]


def times_of_training_lines(folder: Path) -> list[float]:
    """From TensorBoard's clock. trainer's own samples_per_second leaves out its logging."""
    records = next((folder / "tensorboard").iterdir()).read_bytes()
    times = []
    start = 0
    while start < len(records):
        # After a record's length and checksum comes an event, whose first field is the time.
        length, wall_time = struct.unpack_from("<Q5xd", records, start)
        if b"train/samples_per_second" in records[start : start + 16 + length]:
            times.append(wall_time)
        start += 16 + length
    return times


def trainer_readings(folder: Path, run: Run) -> list[tuple[float, float]]:
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    readings = []
    steps = 0
    total = 0.0
    training = (line for line in lines if line["phase"] == "train")
    for line, wall_time in zip(training, times_of_training_lines(folder), strict=True):
        # An epoch's end writes a line too, in the middle of a window.
        total += line["loss"] * (line["step"] - steps)
        steps = line["step"]
        if steps % run.window == 0:
            readings.append((wall_time, total / run.window))
            total = 0
    return readings
