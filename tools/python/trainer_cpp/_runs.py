"""Runs the trainer program, and reads what it has trained."""

from __future__ import annotations

import contextvars
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

PACKAGE = Path(__file__).absolute().parent


class TrainerError(RuntimeError):
    """The trainer program has failed. The message ends with what it printed last."""


def train(
    config: str | os.PathLike[str],
    run: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    flags: Sequence[str] = (),
    on_validation: Callable[[dict[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """Trains `config`, a TOML file or a recipe's name, in the folder `run`. Returns summary.json.

    `overrides` maps keys such as "optimizer.args.lr" to values, and `flags` holds further words
    for the command line, such as ["-W", "2"] or ["-R"]. An interrupt saves the run and stops it.

    `on_validation` gets each validation's line of metrics.jsonl while the run goes on; after a
    resume, the earlier ones too. If it raises an exception, the run is saved and stopped, and
    `train` raises that exception.
    """
    words = ["-C", os.fspath(config), "-o", os.fspath(run), *flags]
    for key, value in (overrides or {}).items():
        words += ["--set", f"{key}={_to_toml(value)}"]
    _call(words, poll=_follow(Path(run), on_validation) if on_validation else None)
    summary: dict[str, Any] = json.loads(Path(run, "summary.json").read_text(encoding="utf-8"))
    return summary


def load_weights(
    model: torch.nn.Module, run: str | os.PathLike[str], *, name: str | None = None
) -> None:
    """Loads a run's latest weights into `model`, strictly.

    `run` can also be one checkpoint, such as "runs/net/checkpoints/best". `name` chooses one of a
    run's several models.
    """
    import torch

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weights.pt")
        choice = ["--model", name] if name else []
        _call([f"--export={os.fspath(run)}", "-o", str(file), *choice], quiet=True)
        weights = OrderedDict(torch.load(file, weights_only=True))
    # Some modules refuse a state dict without the version of their layout, which is their own.
    own = model.state_dict()
    vars(weights).update(vars(own))
    # TorchScript saves the buffers with persistent=False too.
    for key, _ in model.named_buffers(remove_duplicate=False):
        if key not in own:
            weights.pop(key, None)
    model.load_state_dict(weights)


def _follow(run: Path, on_validation: Callable[[dict[str, Any]], None]) -> Callable[[bool], None]:
    """Returns a function that reports the validations since its last call."""
    offset, latest = 0, -1

    def written() -> int | None:
        summary = run / "summary.json"
        return summary.stat().st_mtime_ns if summary.exists() else None

    before = written()

    def poll(has_succeeded: bool) -> None:
        nonlocal offset, latest
        # Until the run writes its summary, the lines are those that a resume may yet cut off.
        if (written() == before and not has_succeeded) or not (run / "metrics.jsonl").exists():
            return
        with (run / "metrics.jsonl").open("rb") as file:
            file.seek(max(offset - 1, 0))
            if offset > 0 and file.read(1) != b"\n":  # A restart has cut the file back.
                offset = file.seek(0)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                offset += len(line)
                row = json.loads(line) if b'"validation"' in line else {}
                if row.get("phase") == "validation" and row["step"] > latest:
                    latest = row["step"]
                    on_validation(row)

    return poll


def _to_toml(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_to_toml(key)} = {_to_toml(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_to_toml, value))}]"
    if isinstance(value, os.PathLike):
        # In a config's path, $ would start a variable.
        return _to_toml(str(Path(value).absolute()).replace("$", "$$"))
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if value is None or isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    raise TypeError(f"a config cannot hold {value!r}; use a number, text, a path, a list or a dict")


def _program() -> list[str]:
    """The wheel's own, or else the one on PATH."""
    if (PACKAGE / "bin/trainer").exists():
        return [sys.executable, str(PACKAGE / "__main__.py")]
    if found := shutil.which("trainer"):
        return [found]
    raise TrainerError("there is no trainer on PATH; install it with pip, or use tools/shell")


def _call(
    words: list[str], quiet: bool = False, poll: Callable[[bool], None] | None = None
) -> None:
    """`poll` is called while the program runs, and with True after it has succeeded."""
    # A notebook shows only what goes through sys.stdout.
    last: deque[str] = deque(maxlen=20)
    with subprocess.Popen(
        _program() + words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL if quiet else subprocess.PIPE,
        stderr=subprocess.PIPE if quiet else subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        has_ended = threading.Event()

        def show_output() -> None:
            try:
                for line in process.stdout or process.stderr or ():
                    print(line, end="", flush=True)
                    last.append(line)
            finally:
                has_ended.set()

        # A notebook routes a thread's output by the context that started it.
        reader = threading.Thread(target=contextvars.copy_context().run, args=[show_output])
        reader.start()
        try:
            while not has_ended.wait(0.05):
                if poll:
                    poll(False)
        except BaseException:
            # Not SIGINT, which it may have had already: a second one ends it without saving.
            process.send_signal(signal.SIGTERM)
            has_ended.wait()
            raise
    if process.returncode != 0:
        raise TrainerError(f"trainer ended with status {process.returncode}:\n{''.join(last)}")
    if poll:
        poll(True)
