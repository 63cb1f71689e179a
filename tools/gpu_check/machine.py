"""Runs programs for the checks, each in a folder of its own, and never past the deadline."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Failed(Exception):
    """A check found a fault."""


class Skipped(Exception):
    """A check needs something that this machine lacks."""


class OutOfTime(Failed):
    pass


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise Failed(problem)


@dataclass(frozen=True)
class Run:
    """A finished run of trainer."""

    folder: Path
    output: str

    def lines(self, phase: str) -> list[dict[str, Any]]:
        lines = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if line["phase"] == phase]

    def losses(self) -> list[float]:
        """Those of the training steps, and then that of the last validation."""
        lines = self.lines("train") + self.lines("validation")[-1:]
        return [float("nan") if line.get("loss") is None else line["loss"] for line in lines]

    def weights(self) -> bytes:
        return (self.folder / "checkpoints/latest/model.safetensors").read_bytes()


@dataclass(frozen=True)
class Machine:
    trainer: Path
    data: Path
    device: str
    gpus: int
    folder: Path
    deadline: float  # by time.monotonic()
    seconds_per_command: float = 120
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def execute(self, command: Sequence[str | Path], status: int = 0, **variables: str) -> str:
        """Returns what the command prints. It must end with `status`."""
        seconds = min(self.seconds_per_command, self.deadline - time.monotonic())
        if seconds <= 0:
            raise OutOfTime("no time was left for it")
        self.folder.mkdir(parents=True, exist_ok=True)
        shown = shlex.join(map(str, command))
        with subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=seconds)[0]
            except subprocess.TimeoutExpired as late:
                printed = (late.output or b"").decode(errors="replace")
                raise OutOfTime(f"stopped after {seconds:.0f} s\n{shown}\n{printed}") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        require(
            process.returncode == status,
            f"exit status {process.returncode}, and not {status}\n{shown}\n{output}",
        )
        return output

    def run(
        self,
        name: str,
        recipe: str,
        settings: Iterable[str],
        flags: Sequence[str | Path] = ("-W", "1"),
        status: int = 0,
        **variables: str,
    ) -> Run:
        """Runs trainer on the device under test, unless `settings` names another."""
        data = {
            "TRAINER_DATA": self.data,
            "CHATS": self.data / "llama",
            "CIFAR10": self.data / "cifar",
            "DNS_DATA": self.data / "dns",
            "ICVL": self.data / "icvl",
            "IMAGES": self.data / "images",
            "MASKS": self.data / "masks",
            "MNIST": self.data / "fashion-mnist",
            "MSRA": self.data / "hands-demo",
            "NYU": self.data / "nyu",
            "RPV_IMAGES": self.data / "events.npz",
            "TOKENS": self.data / "tokens",
            "XDG_CACHE_HOME": self.folder / "cache",
        }
        keys = [f"meta.device={self.device}", *settings]
        output = self.execute(
            [self.trainer, "-C", recipe, "-o", name, *flags, *(f"--set={key}" for key in keys)],
            status,
            **{variable: str(path) for variable, path in data.items()},
            **variables,
        )
        return Run(self.folder / name, output)
