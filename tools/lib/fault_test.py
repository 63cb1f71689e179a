"""Kills ranks and launchers at random moments, resumes, and compares with an unbroken run."""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = Path(__file__).with_suffix(".toml")
SECONDS_TO_END = 5
KILLS = ["SIGKILL to a rank", "SIGKILL to the launcher"]
REQUESTS = ["SIGTERM to a rank", "SIGTERM to the launcher"]
MOMENTS = ["starting", "training", "training", "saving", "saving"]


def require(condition: bool, problem: str) -> None:
    if not condition:
        sys.exit(f"error: {problem}")


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.0002)
    return True


def is_running(pid: int) -> bool:
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def changed_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def results(folder: Path) -> dict[str, object]:
    """All of a run that must not depend on what happened to it."""
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    for line in lines:
        line.pop("samples_per_second", None)
        line.pop("data_wait_seconds", None)
    found: dict[str, object] = {"metrics.jsonl": lines}
    for link in ("latest", "best"):
        for file in (folder / "checkpoints" / link).rglob("*.safetensors"):
            found[str(file.relative_to(folder))] = file.read_bytes()
    return found


@dataclass
class Trial:
    command: list[str]
    chance: random.Random
    faults: Counter[str] = field(default_factory=Counter)
    half_written: int = 0
    slowest_end: float = 0

    def kills(self) -> int:
        return sum(self.faults[fault] for fault in KILLS)

    def start(self, folder: Path) -> subprocess.Popen[str]:
        resume = ["-R"] if (folder / "config.toml").exists() else []
        command = [*self.command, "-o", str(folder), *resume]
        return subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def await_moment(self, job: subprocess.Popen[str], folder: Path, seconds: float) -> None:
        moment = self.chance.choice(MOMENTS)
        draft = folder / "checkpoints/.part"
        config_before = changed_at(folder / "config.toml")
        if moment == "starting":
            time.sleep(self.chance.uniform(0, 1))
            return
        wait_until(
            lambda: job.poll() is not None or changed_at(folder / "config.toml") > config_before, 60
        )
        time.sleep(self.chance.uniform(0, seconds / 6))
        if moment == "saving":
            draft_before = changed_at(draft)
            wait_until(lambda: job.poll() is not None or changed_at(draft) > draft_before, 60)
            time.sleep(self.chance.uniform(0, 0.005))

    def strike(self, job: subprocess.Popen[str], folder: Path) -> None:
        if job.poll() is not None:
            return
        ranks = [
            int(pid) for pid in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        ]
        fault = self.chance.choice(KILLS * 3 + REQUESTS)
        if "rank" in fault and not ranks:
            fault = fault.replace("a rank", "the launcher")
        target = self.chance.choice(ranks) if "rank" in fault else job.pid
        struck_at = time.monotonic()
        with contextlib.suppress(ProcessLookupError):
            os.kill(target, signal.Signals[fault.split()[0]])
        ended = wait_until(lambda: not any(map(is_running, [job.pid, *ranks])), SECONDS_TO_END)
        require(ended or fault in REQUESTS, f"a process outlived {fault} by {SECONDS_TO_END} s")
        if job.wait(60) != 0:
            self.faults[fault] += 1
            if fault in KILLS:
                self.half_written += (folder / "checkpoints/.part").exists()
                self.slowest_end = max(self.slowest_end, time.monotonic() - struck_at)

    def run_to_end(self, folder: Path, seconds: float, wanted_kills: int) -> None:
        while True:
            with self.start(folder) as job:
                try:
                    if self.kills() < wanted_kills:
                        self.await_moment(job, folder, seconds)
                        self.strike(job, folder)
                    errors = job.communicate(timeout=600)[1]
                finally:
                    job.kill()
            by_signal = job.returncode in (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)
            expected = job.returncode == 0 or by_signal or "of signal 9" in errors
            require(expected and "damaged" not in errors, f"status {job.returncode}: {errors}")
            if job.returncode == 0:
                return


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/fault-test", description=__doc__)
    parser.add_argument("binary", help=argparse.SUPPRESS)
    parser.add_argument("--kills", type=int, default=100, help="how many SIGKILLs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--world-size", type=int, default=2)
    options = parser.parse_args()
    command = [options.binary, "-C", str(CONFIG), "-W", str(options.world_size)]
    trial = Trial(command, random.Random(options.seed))

    # It stays if anything goes wrong, for a look at the run.
    scratch = Path(tempfile.mkdtemp(prefix="trainer-fault-test-"))
    started = time.monotonic()
    trial.run_to_end(scratch / "unbroken", 0, 0)
    seconds = time.monotonic() - started
    expected = results(scratch / "unbroken")
    require(len(expected) > 1, "the unbroken run left no checkpoint")

    runs = 0
    while trial.kills() < options.kills:
        runs += 1
        folder = scratch / f"run-{runs}"
        trial.run_to_end(folder, seconds, options.kills)
        found = results(folder)
        different = [name for name in {*expected, *found} if expected.get(name) != found.get(name)]
        require(not different, f"{folder} differs from the unbroken run in {different}")
    shutil.rmtree(scratch)

    for fault, count in sorted(trial.faults.items()):
        print(f"{count:4}  {fault}")
    print(f"{trial.half_written:4}  of the kills left a checkpoint half written or half deleted")
    print(f"every process was gone at most {trial.slowest_end:.2f} s after a kill")
    print(f"{runs} of {runs} runs ended bit for bit equal to the unbroken one")


if __name__ == "__main__":
    main()
