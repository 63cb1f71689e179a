"""A program that runs only in its turns, and has a clock that counts only those.

Programs that take short turns all meet the same state of a machine whose speed drifts.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

# Compiling, and emulated bf16, take minutes.
LONGEST_SECONDS = 3600


def with_descendants(pid: int) -> list[int]:
    """Launchers put their ranks into other process groups, so a group would not reach them."""
    children: dict[int, list[int]] = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(status.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(status.parent.name))
    family = [pid]
    for member in family:
        family += children.get(member, [])
    return family


def end_with_parent() -> None:
    """A contender never ends by itself, and the benchmark may be killed."""
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


class Program:
    """It starts in its first turn, and is killed at the end of a `with` block."""

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str], log: Path):
        self.command = command
        self.log = log
        self.began = time.time()
        self.turns: list[tuple[float, float]] = []
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                preexec_fn=end_with_parent,
                # In our group, a paused program would be hung up on when our shell exits.
                process_group=0,
            )
        self.family = [self.process.pid]

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            self.pause()
            self.send(signal.SIGKILL)
            self.process.wait()

    def send(self, number: signal.Signals) -> None:
        for pid in self.family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def printed(self) -> str:
        return self.log.read_text(errors="replace")

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)
        if (status := self.process.poll()) is not None:
            sys.exit(f"{self.printed()}error: status {status} from {' '.join(self.command)}")
        if self.clock(time.time()) + time.time() - self.began > LONGEST_SECONDS:
            sys.exit(f"{self.printed()}error: {' '.join(self.command)} seems to be stuck")

    def pause(self) -> None:
        self.family = with_descendants(self.process.pid)
        self.send(signal.SIGSTOP)
        self.turns.append((self.began, time.time()))

    def resume(self) -> None:
        self.began = time.time()
        self.send(signal.SIGCONT)

    def clock(self, wall_time: float) -> float:
        """The seconds for which it had run by then."""
        return sum(min(end, wall_time) - start for start, end in self.turns if start < wall_time)

    def peak_bytes(self) -> int:
        """Of the largest process, while it is paused."""
        lines = []
        for pid in self.family:
            # A helper process may have ended.
            with contextlib.suppress(OSError):
                lines += Path(f"/proc/{pid}/status").read_bytes().splitlines()
        return 1024 * max(int(line.split()[1]) for line in lines if line.startswith(b"VmHWM:"))
