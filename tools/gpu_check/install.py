"""Unpacks the kit's wheel, which takes neither pip nor a writable Python environment."""

import shlex
import sys
import zipfile
from pathlib import Path


def install(wheel: Path, folder: Path) -> Path:
    """Returns the `trainer` command."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    (folder / "trainer_cpp/bin/trainer").chmod(0o755)
    command = folder / "trainer"
    launcher = shlex.join([sys.executable, str(folder / "trainer_cpp/__main__.py")])
    command.write_text(f'#!/bin/sh\nexec {launcher} "$@"\n')
    command.chmod(0o755)
    return command
