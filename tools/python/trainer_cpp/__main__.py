"""The `trainer` command: checks the installed torch, and then becomes the real program.

It does not import torch, which would take seconds.
"""

import importlib.util
import os
import re
import signal
import sys
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).resolve().parent
EXIT_MISTAKE = 2


def find_torch() -> Path | None:
    # The program looks here first, whatever else Python could import.
    beside = PREFIX.parent / "torch"
    if (beside / "version.py").exists():
        return beside
    spec = importlib.util.find_spec("torch")
    return Path(spec.origin).parent if spec and spec.origin else None


def version_of(torch: Path) -> str:
    """Without the build's label, as in 2.11.0+cpu: all builds of a release serve."""
    text = (torch / "version.py").read_text(encoding="utf-8")
    found = re.search(r"""^__version__ = ['"]([^'"+]+)""", text, re.MULTILINE)
    return found[1] if found else "of an unknown version"


def libtorch_of(torch: Path) -> Path:
    """conda's torch only links to LibTorch, whose dependencies lie beside the real files."""
    if (torch / "include/torch").exists():
        return torch
    return (torch / "lib/libtorch_cpu.so").resolve().parents[1]


def refuse(needed: str, found: str) -> NoReturn:
    print(
        f"error: this trainer was built for torch {needed}, and {found}\n"
        f"       install that version with: pip install torch=={needed}\n"
        "       or build trainer for another one with: tools/wheel --torch VERSION",
        file=sys.stderr,
    )
    sys.exit(EXIT_MISTAKE)


def main() -> NoReturn:
    needed = (PREFIX / "torch-version.txt").read_text(encoding="utf-8").strip()
    torch = find_torch()
    if torch is None:
        refuse(needed, f"{sys.executable} has no torch")
    if not (torch / "lib/libtorch_cpu.so").exists():
        refuse(needed, f"{torch} lacks the libraries that pip's torch has")
    if version_of(torch) != needed:
        refuse(needed, f"{torch} is torch {version_of(torch)}")

    libtorch = libtorch_of(torch)
    if libtorch != PREFIX.parent / "torch":
        # The first is for the loader, and the second for CMake when it builds a plugin.
        folders = [str(libtorch / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        os.environ["LibTorch_ROOT"] = str(libtorch)  # noqa: SIM112
    # Scripts that trainer writes must come through here too.
    if Path(sys.argv[0]).suffix != ".py":
        os.environ["TRAINER_COMMAND"] = str(Path(sys.argv[0]).absolute())
    # For --export, which needs a Python with this torch.
    os.environ.setdefault("TRAINER_PYTHON", sys.executable)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(PREFIX / "bin/trainer")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
