"""Runs clang-tidy on every source file of a build.

clang-tidy spends far longer in LibTorch's headers than in any file of ours, so the files of one
target are joined and checked at once. Their text is joined, where a unity build would include
them, because many checks look only at the main file.

What has passed is not checked again until it, a header of the project that it includes, its flags,
the checks or the environment change.
"""

import argparse
import bisect
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
INCLUDE_FOLDERS = [ROOT, ROOT / "sdk/include", ROOT / "core/dist/gloo_shim"]
# Any #undef makes readability-duplicate-include forget what the files before it have included.
SEPARATOR = "#undef TRAINER_NEXT_FILE\n"
# In joined text, one file's use of a name would excuse another's needless declaration of it.
CHECKS_OF_ONE_FILE = "-*,misc-unused-alias-decls,misc-unused-using-decls"


@dataclass(frozen=True)
class Unit:
    """Files that are checked together."""

    files: tuple[Path, ...]
    flags: tuple[str, ...]
    checks: str = ""


def read_units(build: Path) -> list[Unit]:
    """A file that several targets compile is checked once, with the flags of the first."""
    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        words = shlex.split(entry["command"])
        flags = tuple(words[: words.index("-o")])
        # A target's batches lie in one folder. Other files may clash, so they are kept apart.
        if file.parent.name == "Unity":
            sources = [Path(name).resolve() for name in INCLUDE.findall(file.read_text())]
            target = file.parent
        else:
            sources, target = [file], file
        for source in sources:
            if source not in seen and not source.is_relative_to(build):
                seen.add(source)
                groups[target, flags].append(source)
    return [Unit(tuple(sorted(files)), flags) for (_, flags), files in groups.items()]


def with_headers(sources: tuple[Path, ...]) -> set[Path]:
    found: set[Path] = set()
    pending = list(sources)
    while pending:
        file = pending.pop().resolve()
        if file.is_file() and file not in found:
            found.add(file)
            for name in INCLUDE.findall(file.read_text()):
                pending += [folder / name for folder in (file.parent, *INCLUDE_FOLDERS)]
    return found


def fingerprint(unit: Unit) -> str:
    # The flags name the environment, whose folder is named by its pins.
    digest = hashlib.sha256(repr(unit).replace(str(ROOT), "").encode())
    for file in [ROOT / ".clang-tidy", Path(__file__), *sorted(with_headers(unit.files))]:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def findings(unit: Unit, build: Path) -> str:
    """What clang-tidy objects to, by the real files and their lines. Empty if the unit passes."""
    text = ""
    lines_before: list[int] = []
    for file in unit.files:
        lines_before.append(text.count("\n"))
        text += file.read_text().removesuffix("\n") + "\n" + SEPARATOR

    def real_place(match: re.Match[str]) -> str:
        index = bisect.bisect_left(lines_before, int(match[1])) - 1
        return f"{unit.files[index]}:{int(match[1]) - lines_before[index]}"

    with tempfile.TemporaryDirectory() as name:
        joined = Path(name, "joined.cpp")
        joined.write_text(text)
        folders = sorted({f"-iquote{file.parent}" for file in unit.files})
        arguments = [*unit.flags, *folders, "-c", str(joined)]
        entry = {"directory": str(build), "file": str(joined), "arguments": arguments}
        Path(name, "compile_commands.json").write_text(json.dumps([entry]))
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        command += [f"--checks={unit.checks}", "-p", name, str(joined)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    output = result.stdout or result.stderr or f"clang-tidy ended with {result.returncode}\n"
    return re.sub(re.escape(str(joined)) + r":(\d+)", real_place, output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that has compile_commands.json")
    parser.add_argument("cache", type=Path, help="the folder that remembers what has passed")
    parser.add_argument(
        "--each-file",
        action="store_true",
        help="check only what joining would hide: that each file compiles by itself, and uses its "
        "own using-declarations",
    )
    options = parser.parse_args()
    build: Path = options.build.resolve()
    cache: Path = options.cache
    cache.mkdir(parents=True, exist_ok=True)

    units = read_units(build)
    if options.each_file:
        joined = [unit for unit in units if len(unit.files) > 1]
        units = [Unit((f,), unit.flags, CHECKS_OF_ONE_FILE) for unit in joined for f in unit.files]
    # The longest go first, so that no core waits at the end.
    units.sort(key=lambda unit: -sum(file.stat().st_size for file in unit.files))

    def passes(unit: Unit) -> bool:
        verdict = cache / fingerprint(unit)
        if not verdict.exists():
            if output := findings(unit, build):
                print(output, end="", flush=True)
                return False
            verdict.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(passes, units)).count(False)
    files = sum(len(unit.files) for unit in units)
    print(f"clang-tidy: {files} files in {len(units)} groups, of which {failed} have findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
